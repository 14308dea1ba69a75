"""Inspects the pictures of frames that have ended, in child processes."""
