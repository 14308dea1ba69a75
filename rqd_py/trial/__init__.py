"""Tries pinning, measuring and caps on this host's idle cards, for `doctor --gpu-trial`."""
