"""Reads and draws pictures. Unlike the rest of this package, it needs an extra."""
