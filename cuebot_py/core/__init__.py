"""The farm's state and rules: no I/O, no clock, no randomness."""
