"""Tries pinning, measuring, parking and caps on idle cards, for `doctor --gpu-trial`."""
