"""Forecasts from a `Rig`, whose saved rows stand in for what the forecast's process reads."""

from collections import defaultdict

from cuebot_py.forecast.scenario import Scenario, unfinished_layers
from cuebot_py.forecast.unstored import Unstored
from cuebot_py.store.restore import restore_farm
from cuebot_py.store.run_queries import Runs


def scenario_of(rig, earlier=lambda layer: None, progress=lambda attempt: 0, **options):
    """`earlier` gives the runs of a layer's earlier version, if it had one."""
    farm = restore_farm(*rig.store.load())
    farm.now = rig.now
    Unstored.of(rig.farm, {}).add_to(farm)
    ended = defaultdict(list)
    for row in (row for row in rig.store.rows("attempts") if row["ended_at"]):
        seconds = (row["ended_at"] - row["started_at"]).total_seconds()
        key = row["job_id"], row["layer_index"], row["outcome"]
        ended[key].append((row["frame"], seconds, row["host"]))
    runs = {}
    for layer in unfinished_layers(farm):
        good, bad = (ended[layer.job.id, layer.index, x] for x in ("succeeded", "failed"))
        if good:
            failures = len(bad), sum(each[1] for each in bad)
            runs[layer] = Runs(*zip(*good, strict=True), *failures, earlier=earlier(layer))
        elif its_runs := earlier(layer):
            runs[layer] = its_runs
    return Scenario(farm, runs, {id: progress(x) for id, x in farm.attempts.items()}, **options)
