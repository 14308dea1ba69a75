"""Rewrites paths, for a host that mounts the studio's storage elsewhere."""

import re
from collections.abc import Iterable
from dataclasses import replace

from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import Launch

# A path never starts inside another, but may straight after an option such as -I, or after file://.
_PATH_START = r"(?<![\w./~})-])|(?<=^-\w)|(?<=\s-\w)|(?<=file://)"


def parse_path_map(items: Iterable[str]) -> dict[str, str]:
    mapping = {}
    for item in items:
        theirs, _, ours = (part.strip().rstrip("/") for part in item.partition("="))
        if not (theirs.startswith("/") and ours.startswith("/")):
            raise InvalidInput(f"--map-path {item!r} is not valid. Write it like /show=/mnt/show.")
        mapping[theirs] = ours
    return mapping


def with_paths_mapped(launch: Launch, mapping: dict[str, str]) -> Launch:
    """Returns the launch with its command, environment, folder and outputs rewritten.

    A prefix counts only where a path begins, and only as whole folder names.
    """
    if not mapping:
        return launch
    longest_first = "|".join(map(re.escape, sorted(mapping, key=len, reverse=True)))
    prefix = re.compile(rf"(?:{_PATH_START})(?:{longest_first})(?![\w.+-])")

    def mapped(text: str) -> str:
        return prefix.sub(lambda match: mapping[match[0]], text)

    return replace(
        launch,
        command=tuple(map(mapped, launch.command)),
        env={name: mapped(value) for name, value in launch.env.items()},
        cwd=mapped(launch.cwd),
        required_files=tuple(map(mapped, launch.required_files)),
    )
