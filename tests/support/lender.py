"""A provider of real commands, whose hosts are agents on this machine."""

import json
import shlex
from contextlib import contextmanager, suppress

import psutil

from tests.support.studio import CUEFARM, Studio
from tests.support.waiting import is_alive, until

_AGENT = "agent --cores 1 --memory 1G --gpus none --allow-root --report-interval 0.1"
# Each script first runs what the test has put in a file of its own, if there is one.
_START = f"""
echo start $0 >> calls; env > $0.env
if [ -e before-start ]; then . ./before-start; fi
{shlex.join(CUEFARM)} {_AGENT} --name $0 --log-root logs > $0.log 2>&1 &
echo $! > $0.pid
"""
_STOP = """
echo stop $0 >> calls
if [ -e before-stop ]; then . ./before-stop; fi
if [ -e $0.pid ]; then kill $(cat $0.pid); rm $0.pid; fi
"""


@contextmanager
def lending_studio(folder, *options, env=None, **keys):
    keys = {"max_hosts": 2, "idle": "1s", "cores": 1, "memory": "1G"} | keys
    keys |= {"start": ["sh", "-c", _START, "{host}"], "stop": ["sh", "-c", _STOP, "{host}"]}
    lines = (f"{key} = {json.dumps(value)}" for key, value in keys.items())
    (path := folder / "providers.toml").write_text("\n".join(["[cloud]", *lines]))
    env = {"XDG_DATA_HOME": str(folder)} | (env or {})  # where the agents' data folders go
    try:
        with Studio(folder, "--providers", path, *options, env=env) as studio:
            yield studio
    finally:
        for process in (left := processes_in(folder)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        until(lambda: not any(is_alive(process.pid) for process in left))


def calls(studio):
    path = studio.folder / "calls"
    return path.read_text().splitlines() if path.exists() else []


def processes_in(folder):
    """Returns the commands, agents, keepers and frames of the provider in this folder."""
    everyone = psutil.process_iter(["cwd", "cmdline"])
    own = f"{folder}/cuefarm/borrowed-hosts/"
    return [
        p
        for p in everyone
        if p.info["cwd"] == str(folder) or own in " ".join(p.info["cmdline"] or ())
    ]
