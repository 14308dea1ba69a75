"""`cuefarm simulate`: the placement code, on a farm and a workload that files describe."""
