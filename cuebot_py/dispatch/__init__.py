"""Runs the loop around the engine: step, commit, and only then act."""
