"""Prints one JSON object with every listing of the CLI, and those that only Python has."""

import io
import json
import runpy
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

import cuefarm

OF_THE_FARM = ["jobs --all", "jobs", "hosts", "gpus", "settings", "usage", "history --count 1000"]
OF_THE_FARM += [f"{kind} list" for kind in ("pool", "service", "show", "limit", "token")]
OF_A_JOB = ["frames", "failures", "depend list", "history"]


def printed_by(command):
    """Runs the CLI in this process, since a new one for each listing would take half a minute."""
    sys.argv = ["cuefarm", *command.split(), "--json"]
    with redirect_stdout(io.StringIO()) as output:
        try:
            runpy.run_module("cuefarm", run_name="__main__")
        except SystemExit as ending:
            if ending.code:
                raise
    return json.loads(output.getvalue())


found = {command: printed_by(command) for command in OF_THE_FARM}
with cuefarm.connect() as farm:
    for info in farm.jobs(all=True):
        for command in OF_A_JOB:
            found[f"{command} {info.name}"] = printed_by(f"{command} {info.id}")
        for call in ("layers", "attempts", "outputs"):
            found[f"{call} {info.name}"] = list(map(asdict, getattr(farm.job(info.id), call)()))
print(json.dumps(found, default=str))
