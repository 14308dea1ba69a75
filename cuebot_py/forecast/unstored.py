"""What a forecast needs of the dispatcher's memory, since the database does not have it."""

import itertools
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple, Self

from cuebot_py.core import loans
from cuebot_py.core.farm import Farm, SeatReading
from cuebot_py.core.hosts import Host, HostState
from cuebot_py.core.providers import LoanPhase, Provider
from cuefarm.model.agent_messages import OwnerTime, Readings, Reclaim

_GUESSED_SECONDS_TO_JOIN = 120


class Arrival(NamedTuple):
    """Hosts of a provider that should join in so many seconds."""

    provider: Provider
    seconds: float
    on_their_way: list[str]
    more: int = 0
    """How many others it will be asked for, if frames wait."""


class Unstored(NamedTuple):
    """Which hosts count or will, owners' hours, licences' free seats, and frames' progress."""

    hosts: dict[str, tuple[OwnerTime, ...]]
    seat_readings: dict[str, SeatReading]
    progress: dict[str, float]
    """By attempt id."""
    arrivals: list[Arrival]

    @classmethod
    def of(cls, farm: Farm, readings: Mapping[str, Readings]) -> Self:
        """It runs on the dispatcher's loop, so it looks only at frames that may tell progress."""
        progress = {}
        for layer in (layer for job in farm.jobs.values() for layer in job.layers if layer.running):
            if layer.spec.progress_pattern or layer.spec.openjd:
                for attempt in layer.running.values():
                    of_host = readings.get(attempt.host.name)
                    if (usage := of_host and of_host.attempts.get(attempt.id)) and usage.progress:
                        progress[attempt.id] = min(usage.progress, 1)
        hosts = {x.name: x.owner_times for x in farm.hosts.values() if _is_counted_on(farm, x)}
        return cls(hosts, dict(farm.seat_readings), progress, [*_arrivals(farm)])

    def add_to(self, farm: Farm) -> None:
        """Completes a farm that was read from the database."""
        farm.seat_readings = self.seat_readings
        for host in farm.hosts.values():
            if host.name in self.hosts:
                host.state, host.owner_times = HostState.UP, self.hosts[host.name]
        for provider, seconds, on_their_way, more in self.arrivals:
            farm.providers[provider.pool] = provider
            free = (name for name in provider.host_names() if loans.is_name_free(farm, name))
            for name in [*on_their_way, *itertools.islice(free, more)]:
                if name in farm.hosts and farm.hosts[name].attempt_ids:  # it has joined meanwhile
                    farm.hosts[name].state = HostState.UP
                    continue
                host = farm.hosts[name] = provider.imagine(name)
                host.reclaim = Reclaim("it has yet to join")
                host.reclaimed_until = farm.now + timedelta(seconds=seconds)


def _arrivals(farm: Farm) -> Iterator[Arrival]:
    """Yields the hosts that are on their way, and the rest that providers which work may lend."""
    for pool, provider in farm.providers.items():
        record = farm.track_records[pool]
        seconds = record.seconds_to_join or _GUESSED_SECONDS_TO_JOIN
        if starting := loans.of_pool(farm, pool, LoanPhase.STARTING):
            waited = farm.clock - max(loan.since for loan in starting)
            # One that is overdue is taken to need half as long again as it has had.
            yield Arrival(provider, max(seconds - waited, waited / 2), [x.host for x in starting])
        kept = [
            x for x in loans.of_pool(farm, pool) if x.phase is not LoanPhase.STOPPING or x.trouble
        ]
        if not record.failures and len(kept) < provider.max_hosts:
            yield Arrival(provider, seconds, [], provider.max_hosts - len(kept))


def _is_counted_on(farm: Farm, host: Host) -> bool:
    """Returns whether a host is up or has time to return, so that a restart makes no job late."""
    if host.state is HostState.SILENT:
        return host.silent_seconds < farm.own_settings.lost_after_seconds
    return host.state is HostState.UP
