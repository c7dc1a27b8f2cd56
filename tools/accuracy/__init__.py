"""Measures what quantization costs in accuracy."""
