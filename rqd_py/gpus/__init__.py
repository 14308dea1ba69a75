"""Finds this host's cards, and reads their load."""
