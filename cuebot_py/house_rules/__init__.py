"""Runs the studio's policy file on submissions and edits, in child processes."""
