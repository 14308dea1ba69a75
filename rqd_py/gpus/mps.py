"""Finds whether a CUDA MPS daemon runs on this host, for whom, and on which cards."""

import os
import pwd
from collections.abc import Sequence
from pathlib import Path

from cuefarm.model.agent_messages import CUDA_VARIABLE, CardOffer, Mps
from rqd_py.allowance import listed_cards
from rqd_py.keeper.mps_control import PROGRAM, is_mps, pipe_folder
from rqd_py.keeper.platforms.linux import machine


def find_mps(cards: Sequence[CardOffer], permitted: Sequence[int]) -> Mps | None:
    """Returns this host's MPS daemon, or None if there is none that this agent's frames can use."""
    try:
        pid = int(Path(pipe_folder(), f"{PROGRAM}.pid").read_text())
        owner = Path("/proc", str(pid)).stat().st_uid
        # Root's daemon serves anyone, a user at a time. Any other serves only its owner.
        user = pwd.getpwuid(owner).pw_name if owner else None
    except (OSError, ValueError, KeyError):
        return None
    one_user = os.geteuid() != 0
    if not is_mps(machine.name_of(pid)) or (one_user and owner not in (0, os.geteuid())):
        return None
    served = _served(pid, cards, permitted)
    return Mps(pipe_folder(), user, one_user, tuple(c.uuid for c in cards if c not in served))


def _served(daemon: int, cards: Sequence[CardOffer], permitted: Sequence[int]) -> list[CardOffer]:
    """Returns the cards that the daemon's environment is sure to give it."""
    if (listed := machine.variable_of(daemon, CUDA_VARIABLE)) is None:
        return list(cards)
    # Unless told otherwise, CUDA numbers the fastest card first, and does not say which that is.
    is_by_bus = machine.variable_of(daemon, "CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    has_known_order = is_by_bus or len({card.model for card in cards}) == 1
    return listed_cards(listed, cards, permitted if has_known_order else (), {})
