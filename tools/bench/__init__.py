"""Tercel beside its peers: how fast each is, and whether they agree."""
