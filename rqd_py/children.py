"""What every child of the agent has in common."""

import os


def own_environment() -> dict[str, str]:
    """Returns the agent's environment without CUEFARM_ variables, which could reveal its token."""
    return {name: value for name, value in os.environ.items() if not name.startswith("CUEFARM_")}
