"""Touches this machine's files, folders and locale."""
