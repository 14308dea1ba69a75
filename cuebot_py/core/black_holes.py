"""Finds hosts that fail whatever they are given, and fast, and so would eat every retry on the
farm.

Broken jobs look the same from one host, so it is blamed only for jobs that work elsewhere, or that
several people submitted. With one such job, only that layer keeps off it.
"""

from collections import defaultdict

from cuebot_py.core.farm import Farm, Strike
from cuebot_py.core.hosts import Host, HostState
from cuebot_py.core.jobs import Attempt, FrameState, Layer
from cuefarm.model.agent_messages import Result

_QUICK_SECONDS = 30
"""A failure sooner than this may be its host's fault."""
_MOST_STRIKES = 20_000
_STRIKES = 5
_JOBS = 2
_OWNERS = 3
_MEMORY_SECONDS = 600
_HOSTS_PER_QUARANTINE = 3


def note_failure(farm: Farm, attempt: Attempt, result: Result) -> None:
    """Counts a failure against its host, if it was quick and the frame has failed on no other."""
    layer, host = attempt.layer, attempt.host
    is_quick = (result.usage.run_seconds or 0) < _QUICK_SECONDS
    is_first_host = layer.tries[attempt.position].failed_on in (None, host.name)
    if is_quick and is_first_host and len(farm.streaks.get(host, ())) < _MOST_STRIKES:
        farm.streaks.setdefault(host, []).append(Strike(layer, attempt.position, farm.clock))


def end_streak(farm: Farm, host: Host) -> None:
    """Forgets a host's quick failures."""
    for strike in farm.streaks.pop(host, ()):
        farm.changes.jobs[strike.layer.job] = None  # which may now leave memory


def look_for_black_holes(farm: Farm) -> None:
    for host, strikes in list(farm.streaks.items()):
        if strikes[-1].at < farm.clock - _MEMORY_SECONDS:
            end_streak(farm, host)
        elif len(strikes) >= _STRIKES and _is_to_blame(farm, host, strikes) and _can_spare(farm):
            _quarantine(farm, host, strikes)
        elif len(strikes) >= _STRIKES:
            _protect_layers(farm, host, strikes)


def _is_to_blame(farm: Farm, host: Host, strikes: list[Strike]) -> bool:
    # A frame that has since failed on another host is bad in itself.
    layers = {s.layer for s in strikes if s.layer.tries[s.position].failed_on == host.name}
    sound = {layer.job for layer in layers if _works_elsewhere(farm, host, layer)}
    return len(sound) >= _JOBS or len({layer.job.spec.user for layer in layers}) >= _OWNERS


def _works_elsewhere(farm: Farm, host: Host, layer: Layer) -> bool:
    ages = (a.seconds_run(farm.now) for a in layer.running.values() if a.host is not host)
    others = (farm.hosts[name] for name in layer.succeeded_on if name != host.name)
    return any(each.state is HostState.UP and not each.fault for each in others) or any(
        age > _QUICK_SECONDS for age in ages
    )


def _protect_layers(farm: Farm, host: Host, strikes: list[Strike]) -> None:
    by_layer = defaultdict(list)
    for strike in strikes:
        if not strike.forgiven and strike.layer.tries[strike.position].failed_on == host.name:
            by_layer[strike.layer].append(strike)
    for layer, its_own in by_layer.items():
        if len(its_own) >= _STRIKES and _works_elsewhere(farm, host, layer):
            farm.keep_off(layer, host, "it fails its frames at once, though they work elsewhere")
            _forgive(farm, its_own)


def _can_spare(farm: Farm) -> bool:
    """Returns whether another host may be quarantined. If many fail, the cause is not in them."""
    up = [host for host in farm.hosts.values() if host.state is HostState.UP]
    out = sum(1 for host in up if host.fault)
    return len(up) > 1 and out < max(len(up) // _HOSTS_PER_QUARANTINE, 1)


def _quarantine(farm: Farm, host: Host, strikes: list[Strike]) -> None:
    jobs = len({strike.layer.job for strike in strikes})
    host.fault = f"it quickly failed {len(strikes)} frames in a row, of {jobs} jobs"
    farm.note_host(host)
    farm.record("quarantine", f"Host {host.name} is quarantined: {host.fault}.", host=host.name)
    _forgive(farm, strikes)
    end_streak(farm, host)


def _forgive(farm: Farm, strikes: list[Strike]) -> None:
    for strike in (each for each in strikes if not each.forgiven):
        strike.forgiven = True
        layer, position = strike.layer, strike.position
        tries, state = layer.tries[position], layer.state(position)
        if tries.failures and not layer.decisions.stands(position):  # a wrangler's word stays
            tries.failures -= 1
            given_up = state in (FrameState.DEAD, FrameState.EATEN) and not layer.job.killed
            farm.set_frame(layer, position, FrameState.WAITING if given_up else state)
