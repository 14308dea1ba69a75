"""Rewrites a launch's paths, for a host that reaches the studio's storage by other names."""

import re
from dataclasses import replace
from pathlib import PureWindowsPath

from cuefarm.model.agent_messages import Launch
from cuefarm.model.spec import WINDOWS
from cuefarm.values.cmd_lines import is_cmd_line, rewrite_line
from cuefarm.values.paths import PathMap, is_from_windows, names_windows
from cuefarm.values.shell import rewrite


def splitting_targets(mapping: dict[str, str]) -> list[str]:
    """Returns the targets that a shell would split or match as a pattern, in a bare variable."""
    return [ours for ours in mapping.values() if re.search(r"[\s*?\[]", ours)]


def with_paths_mapped(launch: Launch, mapping: dict[str, str], system: str) -> Launch:
    """Returns the launch with its commands, environment, folder and outputs rewritten.

    Raises `InvalidInput` if a path cannot be written into a command safely.
    """
    paths = PathMap(mapping) if mapping else None

    def for_host(command: tuple[str, ...]) -> tuple[str, ...]:
        return _with_own_program(_mapped_command(command, paths) if paths else command, system)

    if slot := launch.slot:
        slot = replace(slot, setup=for_host(slot.setup), teardown=for_host(slot.teardown))
    if (command := for_host(launch.command)) != launch.command or slot:
        launch = replace(launch, slot=slot, command=command)
    if not paths:
        return launch
    return replace(
        launch,
        env={name: paths.mapped(value) for name, value in launch.env.items()},
        cwd=paths.mapped(launch.cwd),
        required_files=tuple(map(paths.mapped, launch.required_files)),
        skipping_files=tuple(map(paths.mapped, launch.skipping_files)),
    )


def mapped_path(path: str, mapping: dict[str, str]) -> str:
    return PathMap(mapping).mapped(path) if mapping else path


def as_linux_names_it(path: str, mapping: dict[str, str]) -> str:
    """Maps a path of Windows backwards, so that hosts of both systems name one folder alike."""
    if not is_from_windows(path):
        return path
    return mapped_path(path, {b: a for a, b in mapping.items() if not names_windows(a)})


def _mapped_command(command: tuple[str, ...], paths: PathMap) -> tuple[str, ...]:
    if is_cmd_line(command):
        return *map(paths.mapped, command[:-1]), rewrite_line(command[-1], paths.edits_of)
    return command and rewrite(command, paths.edits_of)


def _with_own_program(command: tuple[str, ...], system: str) -> tuple[str, ...]:
    """Leaves only the name of a program whose path is the other system's, for PATH to find."""
    program = command[0] if command else ""
    if system == WINDOWS and program.startswith("/") and not names_windows(program):
        return program.rpartition("/")[2], *command[1:]
    if system != WINDOWS and program.lower().endswith(".exe") and is_from_windows(program):
        return PureWindowsPath(program).stem, *command[1:]
    return command
