"""What every child of the agent has in common."""

import os
from collections.abc import Iterable


def own_environment() -> dict[str, str]:
    """Returns the agent's environment without CUEFARM_ variables, which could reveal its token."""
    return {name: value for name, value in os.environ.items() if not name.startswith("CUEFARM_")}


def send_answers(descriptor: int, lines: Iterable[bytes]) -> None:
    """Writes a child's answers as they come, and returns quietly if its agent has gone."""
    for line in lines:
        try:
            while line:
                line = line[os.write(descriptor, line) :]
        except OSError:  # which on Windows is no BrokenPipeError
            return
