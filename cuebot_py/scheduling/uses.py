"""Works out how much of an empty host one frame takes, for planning with hosts as plain amounts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cuebot_py.core.hosts import Amount
from cuebot_py.scheduling.caps import sizes
from cuebot_py.scheduling.fit import open_hosts, seats_on_cards
from cuebot_py.scheduling.shape import Shape, Shapes
from cuebot_py.scheduling.table import View
from cuefarm.model.settings import Subscription
from cuefarm.model.spec import JobSpec
from cuefarm.values.units import MILLI


class Use(NamedTuple):
    """What one frame takes of a host. Its first three fields are amounts of room."""

    millicores: int
    memory_mib: int
    cards: float
    """Its part of all the cards, which includes what no other frame like it could use."""
    gpu_milli: int
    """What it counts as in shares and caps."""
    seats: int
    """How many such frames the host runs at once."""


def uses_on(shapes: Sequence[Shape], view: View) -> list[dict[int, Use]]:
    """Returns, for each host of the view, what a frame of each shape that fits would use."""
    found: list[dict[int, Use]] = [{} for _ in range(len(view))]
    cards = (view.cards.present * view.cards.healthy).sum(axis=0) * MILLI
    for index, shape in enumerate(shapes if found else ()):
        alone, (millicores, gpu_milli) = Shapes([shape]), sizes(shape, view)
        seats = np.minimum(
            view.hosts.millicores // millicores, view.hosts.memory_mib // shape.memory_mib
        )
        seats *= open_hosts(alone, view).ravel()
        of_cards = np.zeros(len(view))
        if shape.gpus:
            on_cards = seats_on_cards(alone, view)[0]
            seats, of_cards = np.minimum(seats, on_cards), cards / on_cards.clip(1)
        columns = (each.tolist() for each in (millicores, of_cards, gpu_milli, seats))
        for uses, (cores, part, counted, count) in zip(
            found, zip(*columns, strict=True), strict=True
        ):
            if count:
                uses[index] = Use(cores, shape.memory_mib, part, counted, count)
    return found


def frames_under(most: JobSpec | Subscription, booked: Amount, use: Use) -> float:
    """Returns how many more such frames a job's cap or a show's ceiling allows."""
    frames = math.inf
    if most.max_millicores is not None:
        frames = (most.max_millicores - booked.millicores) // use.millicores
    if most.max_gpu_milli is not None and use.gpu_milli:
        frames = min(frames, (most.max_gpu_milli - booked.gpu_milli) // use.gpu_milli)
    return frames
