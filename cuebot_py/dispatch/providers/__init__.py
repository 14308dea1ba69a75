"""Reads the providers file, and runs the commands that start and stop hosts."""
