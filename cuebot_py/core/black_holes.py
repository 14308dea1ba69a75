"""A host that fails whatever it is given, and fast, would eat every retry on the farm.

Broken jobs look the same from one host, so it is blamed only for jobs that work elsewhere, or
that several people submitted.
"""

from cuebot_py.core.farm import QUICK_SECONDS, Farm, Strike
from cuebot_py.core.hosts import Host, HostState
from cuebot_py.core.jobs import FrameState, Layer

_STRIKES = 5
_JOBS = 2
_OWNERS = 3
_MEMORY_SECONDS = 600
_HOSTS_PER_QUARANTINE = 3


def look_for_black_holes(farm: Farm) -> None:
    for host, strikes in list(farm.streaks.items()):
        if strikes[-1].at < farm.clock - _MEMORY_SECONDS:
            farm.end_streak(host)
        elif len(strikes) >= _STRIKES and _is_to_blame(farm, host, strikes) and _can_spare(farm):
            _quarantine(farm, host, strikes)


def _is_to_blame(farm: Farm, host: Host, strikes: list[Strike]) -> bool:
    # A frame that has since failed on another host is bad in itself.
    layers = {s.layer for s in strikes if s.layer.tries[s.position].failed_on == host.name}
    sound = {layer.job for layer in layers if _works_elsewhere(farm, host, layer)}
    return len(sound) >= _JOBS or len({layer.job.spec.user for layer in layers}) >= _OWNERS


def _works_elsewhere(farm: Farm, host: Host, layer: Layer) -> bool:
    ages = (farm.now - a.started_at for a in layer.running.values() if a.host is not host)
    return bool(layer.lessons.successes) or any(a.total_seconds() > QUICK_SECONDS for a in ages)


def _can_spare(farm: Farm) -> bool:
    """When many hosts fail together, the cause is not in them."""
    up = [host for host in farm.hosts.values() if host.state is HostState.UP]
    out = sum(1 for host in up if host.fault)
    return len(up) > 1 and out < max(len(up) // _HOSTS_PER_QUARANTINE, 1)


def _quarantine(farm: Farm, host: Host, strikes: list[Strike]) -> None:
    jobs = len({strike.layer.job for strike in strikes})
    host.fault = f"it quickly failed {len(strikes)} frames in a row, of {jobs} jobs"
    farm.changes.hosts[host] = None
    farm.record("quarantine", f"Host {host.name} is quarantined: {host.fault}.", host=host.name)
    for strike in strikes:
        layer, position = strike.layer, strike.position
        tries, state = layer.tries[position], layer.state(position)
        if tries.failures:  # or a wrangler has decided about it since
            tries.failures -= 1
            given_up = state in (FrameState.DEAD, FrameState.EATEN) and not layer.job.killed
            farm.set_frame(layer, position, FrameState.WAITING if given_up else state)
    farm.end_streak(host)
