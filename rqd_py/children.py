"""What every child of the agent has in common."""

import os


def own_environment() -> dict[str, str]:
    """Without the agent's token, or the way to it."""
    return {name: value for name, value in os.environ.items() if not name.startswith("CUEFARM_")}
