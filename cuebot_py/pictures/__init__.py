"""Compares the stored statistics of a layer's pictures, and so finds the odd ones."""
