"""Running one script under either version, and comparing what the two make of a farm."""

import json
import subprocess
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")


def run_script(version, studio, name, *arguments):
    """Runs one of `scripts` as a client of the studio, and returns what it printed."""
    options = {"env": studio.env, "cwd": studio.folder}
    version.assert_found_by(version.python, **options)
    command = [*version.python, SCRIPTS / f"{name}.py", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=150, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def listings(version, studio):
    """Everything that the version's client can list, by the command or the call that gave it."""
    return json.loads(run_script(version, studio, "list_everything"))


def losses(old, new, place=""):
    """Says where `new` lacks a key of `old`, or has another value. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{place}/{key} is gone" for key in old if key not in new]
        pairs = [(key, old[key], new[key]) for key in old if key in new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        gone, pairs = [], zip(range(len(old)), old, new, strict=True)
    else:
        return [] if old == new else [f"{place} was {old!r}, and is {new!r}"]
    return gone + [loss for key, *pair in pairs for loss in losses(*pair, f"{place}/{key}")]
