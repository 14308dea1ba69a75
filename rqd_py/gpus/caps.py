"""Finds how this host can cap the GPU memory of frames that share a card."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from cuefarm.model.agent_messages import CardOffer
from rqd_py.gpus.monitor import Monitor
from rqd_py.keeper.mps_control import PROGRAM


@dataclass(frozen=True, slots=True)
class CapMeans:
    """The two means that need no admin, each as why this host lacks it, or None if it has it."""

    cgroup_trouble: str | None
    mps_trouble: str | None

    @property
    def method(self) -> str | None:
        """The better of those that it has."""
        if not self.cgroup_trouble:
            return "cgroup"
        return None if self.mps_trouble else "private-mps"

    def __str__(self) -> str:
        if not self.cgroup_trouble:
            return "the driver's limit for its cgroup caps each sharing frame's memory"
        no_limit = f"there is no limit for cgroups ({self.cgroup_trouble})"
        if self.mps_trouble:
            return f"the agent cannot cap frames itself, as {self.mps_trouble} and {no_limit}"
        return f"a private MPS daemon caps each sharing frame's memory, as {no_limit}"


async def find_cap_means(monitor: Monitor, cards: Sequence[CardOffer], cgroups: bool) -> CapMeans:
    """Tries the means on these cards. `cgroups` is whether the agent may use cgroups."""
    return CapMeans(
        await monitor.try_cgroup_limits([card.uuid for card in cards])
        if cgroups
        else "--no-cgroups is given",
        None if shutil.which(PROGRAM) else f"{PROGRAM} is not on its PATH",
    )
