"""Checks who may do what, and then commands the farm or reads it."""
