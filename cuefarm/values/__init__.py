"""Parses and checks single values, such as sizes, durations and frame ranges."""
