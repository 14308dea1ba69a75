"""Makes the commands of a slot whose server is `session.py`."""

import base64
import json
import sys
import zlib
from collections.abc import Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from cuefarm.model.agent_messages import StepTask
from cuefarm.values.paths import names_windows
from cuefarm.values.slot_servers import ask_server, end_server, start_server
from rqd_py.keeper.messages import Task

_NAME = "its session"
_PROGRAM = sys.executable, "-I", str(Path(__file__).with_name("session.py"))
"""With -I, so that a job's PYTHONPATH is for its actions alone."""
_WORD_LETTERS = 100_000
"""Linux takes no argument of over 128 KiB."""


def is_installed() -> bool:
    return any(metadata.distributions(name="openjd-sessions"))


def in_session(task: Task, step: StepTask, path_map: Mapping[str, str]) -> Task:
    """Returns the task with the commands that have a session run it."""
    assert task.slot
    try:
        definition = json.loads(step.definition)
        seconds = float(definition["closing_seconds"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return replace(task, refusal=task.refusal or "its step cannot be read; submit it again")
    rules = [
        {
            "source_path_format": "WINDOWS" if names_windows(theirs) else "POSIX",
            "source_path": f"{theirs}\\" if theirs.endswith(":") else theirs,
            "destination_path": ours,
        }
        for theirs, ours in path_map.items()
    ]
    packed = base64.b64encode(zlib.compress(json.dumps([definition, rules]).encode(), 1)).decode()
    words = (packed[at : at + _WORD_LETTERS] for at in range(0, len(packed), _WORD_LETTERS))
    setup = [*task.slot.setup, *start_server(_NAME, [*_PROGRAM, *words])]
    return replace(
        task,
        command=ask_server(_NAME, [json.dumps(step.parameters, ensure_ascii=False)]),
        slot=replace(task.slot, setup=setup, teardown=end_server(), teardown_seconds=seconds),
        status_pattern="openjd_status: (.*)",
    )
