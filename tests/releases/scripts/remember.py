"""Writes the user's own client.toml, and prints its path."""

import cuefarm

with cuefarm.connect() as farm:
    print(farm.remember())
