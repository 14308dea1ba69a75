"""Plays the queue forward many times, to say when each job should finish."""
