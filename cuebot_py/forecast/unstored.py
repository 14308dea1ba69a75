"""What a forecast needs of the dispatcher's memory, since the database does not have it."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from cuebot_py.core.farm import Farm, SeatReading
from cuebot_py.core.hosts import Host, HostState
from cuefarm.model.agent_messages import OwnerTime, Readings


class Unstored(NamedTuple):
    """Which hosts count, their owners' hours, licences' free seats, and frames' progress."""

    hosts: dict[str, tuple[OwnerTime, ...]]
    seat_readings: dict[str, SeatReading]
    progress: dict[str, float]
    """By attempt id."""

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
        return cls(hosts, dict(farm.seat_readings), progress)

    def add_to(self, farm: Farm) -> None:
        """Completes a farm that was read from the database."""
        farm.seat_readings = self.seat_readings
        for host in farm.hosts.values():
            if host.name in self.hosts:
                host.state, host.owner_times = HostState.UP, self.hosts[host.name]


def _is_counted_on(farm: Farm, host: Host) -> bool:
    """Returns whether a host is up or has time to return, so that a restart makes no job late."""
    if host.state is HostState.SILENT:
        return host.silent_seconds < farm.own_settings.lost_after_seconds
    return host.state is HostState.UP
