"""Frames on Windows: each in a Job Object, under a launcher, as the agent's own account."""
