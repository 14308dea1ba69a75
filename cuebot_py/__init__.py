"""The dispatcher. Internal: programs use the cuefarm package."""
