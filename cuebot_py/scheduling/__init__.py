"""Chooses the host for each frame, and explains why a frame waits. Like `core`, it is pure."""
