"""Hosts that have fallen silent, and when their frames are taken from them."""

from cuebot_py.core import attempts, loans
from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import Host, HostState
from cuefarm.values.units import counted, format_duration

_FEWEST_IN_A_MASS = 3


def count_silence(farm: Farm, seconds: float) -> None:
    silent = [host for host in farm.hosts.values() if host.state is HostState.SILENT]
    for host in silent:
        host.silent_seconds += seconds
    # Borrowed hosts are often taken away together, and waiting for them costs money.
    _weigh_mass(farm, [host for host in silent if host.attempt_ids and host.name not in farm.loans])
    for host in (each for each in silent if _is_overdue(farm, each)):
        if loan := farm.loans.get(host.name):
            wait = format_duration(farm.own_settings.lost_after_seconds)
            loans.give_up(farm, loan, f"it was silent for {wait}")
        else:
            _give_up(farm, host)


def note_return(farm: Farm, host: Host) -> None:
    """Gives the other silent hosts their time anew, since they return from an outage one by one."""
    if farm.mass_silence and host.state is HostState.SILENT and host.attempt_ids:
        farm.mending_since = farm.clock


def _weigh_mass(farm: Farm, busy: list[Host]) -> None:
    """Pauses requeueing while many busy hosts are silent together.

    The fault is then likely in the network, and they are still rendering.
    """
    earlier, is_mass = farm.mass_silence, False
    if len(busy) >= _FEWEST_IN_A_MASS and (earlier or any(_is_overdue(farm, h) for h in busy)):
        all_told = len(busy) + len(farm.hosts_by_stream)
        is_mass = len(busy) * 100 > all_told * farm.own_settings.mass_silence
    farm.mass_silence = len(busy) if is_mass else 0
    if is_mass and not earlier:
        farm.record("alert", mass_silence_text(farm))
    elif earlier and not is_mass:
        farm.record("alert", "Few enough hosts are silent, so requeueing goes on.")


def mass_silence_text(farm: Farm) -> str:
    return (
        f"Requeueing is paused: {farm.mass_silence:,} hosts with frames are silent together. Mend "
        "the network, remove the dead hosts, or raise `cuefarm settings --mass-silence`."
    )


def _is_overdue(farm: Farm, host: Host) -> bool:
    return (
        min(host.silent_seconds, farm.clock - farm.mending_since)
        >= farm.own_settings.lost_after_seconds
    )


def _give_up(farm: Farm, host: Host) -> None:
    """Takes back or holds the frames of a host that has been silent for too long.

    If it returns, nothing is booked on it until the frames that were taken back are gone.
    """
    before = len(host.attempt_ids)
    reason = f"its host was silent for {format_duration(farm.own_settings.lost_after_seconds)}"
    for attempt in farm.attempts_on(host):
        is_spared = farm.mass_silence or attempt.layer.spec.hold_if_lost
        if attempt.verdict is not None or not is_spared:
            attempts.lose(farm, attempt, reason)
        elif not farm.mass_silence:
            attempts.hold(farm, attempt)
    if not (farm.mass_silence and host.attempt_ids):
        host.state = HostState.DOWN
        farm.note_host(host)
        farm.notice(host, f"is down. Took back {counted(before - len(host.attempt_ids), 'frame')}")
