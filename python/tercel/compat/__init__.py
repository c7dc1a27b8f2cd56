"""Tercel behind the interfaces of other libraries."""
