"""Frames on Linux: forked from the keeper, and kept together by cgroups or by their descent."""
