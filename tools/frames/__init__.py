"""Frames and JPEG files to inputs and results, beside OpenCV."""
