"""Talks to a running farm."""
