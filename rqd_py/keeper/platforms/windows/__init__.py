"""Frames on Windows: each in a Job Object, under a small Python, as the agent's own account."""
