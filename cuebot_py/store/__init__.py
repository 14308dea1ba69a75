"""Saves the farm in PostgreSQL, loads it again, and answers listings from it."""
