"""Runs the placement code offline for `cuefarm simulate`, on a farm and a workload from files."""
