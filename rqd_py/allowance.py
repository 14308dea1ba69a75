"""Finds how much of the machine this agent was given, by a container, systemd or Slurm."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cuefarm.model.agent_messages import CUDA_VARIABLE, CardOffer
from cuefarm.values.units import MILLI
from rqd_py.keeper.host_limits import cgroups, numbers
from rqd_py.keeper.platforms import machine


class Limit(NamedTuple):
    """An amount that the agent may offer, and what sets it, in words for `cuefarm doctor`."""

    amount: int
    source: str


def millicores_limit(root: Path) -> Limit:
    limits = [Limit(len(machine.usable_cpus()) * MILLI, "the CPUs that it may run on")]
    for folder in cgroups(root, "cpu"):
        version_1 = numbers(folder / "cpu.cfs_quota_us") + numbers(folder / "cpu.cfs_period_us")
        match numbers(folder / "cpu.max") or version_1:
            case [quota, period]:
                limits.append(Limit(max(quota * MILLI // period, 1), "its cgroup's CPU quota"))
    if cpus := _slurm("CPUS_ON_NODE"):
        limits.append(Limit(cpus * MILLI, "its Slurm allocation"))
    return min(limits, key=lambda limit: limit.amount)


def memory_limit(root: Path) -> Limit:
    limits = [Limit(machine.memory_mib(), "the machine's memory")]
    for folder in cgroups(root, "memory"):
        for size in numbers(folder / "memory.max") or numbers(folder / "memory.limit_in_bytes"):
            limits.append(Limit(max(size >> 20, 1), "its cgroup's memory limit"))
    each = (_slurm(f"MEM_PER_{unit}") * _slurm(f"{unit}S_ON_NODE") for unit in ("CPU", "GPU"))
    if mib := _slurm("MEM_PER_NODE") or max(each):
        limits.append(Limit(mib, "its Slurm allocation"))
    return min(limits, key=lambda limit: limit.amount)


def given_cards(
    offers: Sequence[CardOffer], permitted: Sequence[int], parents: Mapping[str, str], variable: str
) -> list[CardOffer]:
    """Returns the offers that the agent's own `variable` names."""
    listed = os.environ.get(variable)
    if variable != CUDA_VARIABLE:  # frames do not inherit this one, so theirs must name its cards
        listed = os.environ.get("ROCR_VISIBLE_DEVICES", listed)
    if listed is None:
        # Slurm sets the variable for every job that has a card.
        return [] if "SLURM_JOB_ID" in os.environ else list(offers)
    return listed_cards(listed, offers, permitted, parents)


def listed_cards(
    listed: str, offers: Sequence[CardOffer], permitted: Sequence[int], parents: Mapping[str, str]
) -> list[CardOffer]:
    """Returns the offers that a list of visible devices names, by number or by a UUID's start.

    Numbers count the `permitted` cards. `parents` has each offer's physical card.
    """
    given: set[str] = set()
    for item in map(str.strip, listed.split(",")):
        if item.isdecimal() and int(item) < len(permitted):
            given |= {offer.uuid for offer in offers if offer.index == permitted[int(item)]}
        elif item.startswith(("GPU-", "MIG-")):
            uuids = (offer.uuid for offer in offers)
            given |= {u for u in uuids if u.startswith(item) or parents.get(u, "").startswith(item)}
        else:
            break  # as CUDA does
    return [offer for offer in offers if offer.uuid in given]


def _slurm(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0
