"""What becomes of a slot when its frame has succeeded: it goes on with the next, or closes.

The farm stores nothing about slots. An attempt that leaves its slot open ends like any other, so
the scheduler gives its room to whatever is first in line. If that is a frame of the same layer, it
books the same host and cards, and its launch continues the slot. The result is acknowledged only
after that decision, since the acknowledgement is what closes an idle slot.
"""

from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Attempt, FrameState

_DECISION_SECONDS = 2.0
"""How long a slot stays idle for a scheduler that is behind."""


def could_go_on(farm: Farm, attempt: Attempt) -> bool:
    """Returns whether another frame might follow this one in its slot.

    If none can, the slot is closed before the attempt ends. So its booking, its licences and its
    job all last until the teardown is over.
    """
    layer, host = attempt.layer, attempt.host
    unstarted = layer.counts[FrameState.WAITING] + layer.counts[FrameState.DEPEND]
    is_wanted_back = attempt.must_stop or attempt.parking.is_wanted or host.locked
    has_work = unstarted > len(farm.idle_slots.get(layer, ())) and not layer.is_halted
    return has_work and not is_wanted_back


def keep_idle(farm: Farm, attempt: Attempt) -> None:
    """Offers the slot of an attempt that has just ended to the scheduler."""
    farm.idle_slots.setdefault(attempt.layer, {})[attempt] = farm.clock


def let_go(farm: Farm, attempt: Attempt) -> None:
    """Acknowledges an idle slot's last result. It closes, unless a launch has just taken it."""
    del farm.idle_slots[attempt.layer][attempt]
    if not farm.idle_slots[attempt.layer]:
        del farm.idle_slots[attempt.layer]
    farm.orders_for(attempt.host).acknowledged.append(attempt.id)


def close_idle(farm: Farm, is_decided: bool) -> None:
    """Closes the slots that placement has passed over, or whose room it may have given away."""
    for attempt, since in [each for idle in farm.idle_slots.values() for each in idle.items()]:
        orders = farm.effects.orders.get(attempt.host.stream_id or -1)
        is_displaced = bool(orders and (orders.launches or orders.moves))
        if is_decided or is_displaced or farm.clock - since > _DECISION_SECONDS:
            let_go(farm, attempt)
