"""Defines the plain data that all programs share, and what makes it valid."""
