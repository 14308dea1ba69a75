"""Builds a job from Python or from a job file."""
