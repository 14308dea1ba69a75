"""Keeps every card, its latest reading, and whether a wrangler should look at it."""

import itertools
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta

import cuefarm

TROUBLES = ("quarantined", "wrong frame", "idle", "hot", "missing", "offline", "locked")
"""What can be wrong with a card, the gravest first."""
HOT_C = 87

_IDLE_PERCENT = 5
_IDLE_AFTER = timedelta(seconds=60)
"""How long a booked card may do no work, since a frame loads its scene before it uses it."""
_REVIEWED_AT_ONCE = 250
_MOST_URGENT = 1500
"""The most changed cards to review at once. Any others wait their turn."""

Figures = cuefarm.GpuInfo | cuefarm.GpuReading


class Cards:
    """The farm's cards by UUID and by host, and the trouble of each that has one."""

    def __init__(self, hosts: Mapping[str, cuefarm.HostInfo]) -> None:
        self._hosts = hosts
        self.by_uuid: dict[str, cuefarm.GpuInfo] = {}
        self.by_host: dict[str, list[str]] = {}
        self.troubles: dict[str, str] = {}
        self.arrangement = 0
        """Counts the times that a card has come, gone or moved."""
        self._readings: dict[str, cuefarm.GpuReading] = {}
        self._busy_at: dict[str, datetime] = {}
        self._unreviewed: list[str] = []

    def figures(self, uuid: str) -> Figures:
        """Returns the card's latest reading, or its record if that is newer."""
        return self._readings.get(uuid) or self.by_uuid[uuid]

    def state(self, uuid: str) -> str:
        return self.troubles.get(uuid, "ok")

    def clear(self) -> None:
        for known in (self.by_uuid, self.by_host, self.troubles, self._readings, self._unreviewed):
            known.clear()
        self.arrangement += 1

    def update(
        self, gpus: Iterable[cuefarm.GpuInfo], readings: Iterable[cuefarm.GpuReading]
    ) -> None:
        for gpu in gpus:
            earlier, self.by_uuid[gpu.uuid] = self.by_uuid.get(gpu.uuid), gpu
            self._readings.pop(gpu.uuid, None)
            if not earlier or earlier.host != gpu.host:
                if earlier:
                    self.by_host[earlier.host].remove(gpu.uuid)
                self.by_host.setdefault(gpu.host, []).append(gpu.uuid)
                self.arrangement += 1
        self._readings |= {each.uuid: each for each in readings if each.uuid in self.by_uuid}

    def remove_host(self, name: str) -> None:
        for uuid in self.by_host.pop(name, ()):
            for known in (self.by_uuid, self.troubles, self._readings, self._busy_at):
                known.pop(uuid, None)
        self.arrangement += 1

    def review(self, changed: Iterable[str]) -> set[str]:
        """Works out the troubles of the changed cards, and returns those whose trouble changed.

        It also takes some others in turn, since time alone makes a card idle.
        """
        self._unreviewed = self._unreviewed or list(reversed(self.by_uuid))
        urgent = itertools.islice(changed, _MOST_URGENT)
        due = [*urgent, *self._unreviewed[-_REVIEWED_AT_ONCE:]]
        del self._unreviewed[-_REVIEWED_AT_ONCE:]
        now, news = datetime.now(UTC), set()
        for gpu in filter(None, map(self.by_uuid.get, due)):
            if (trouble := self._trouble(gpu, now)) != self.troubles.get(gpu.uuid):
                news.add(gpu.uuid)
                if trouble:
                    self.troubles[gpu.uuid] = trouble
                else:
                    del self.troubles[gpu.uuid]
        return news

    def explain(self, uuid: str) -> str:
        gpu, figures = self.by_uuid[uuid], self.figures(uuid)
        intruders = ", ".join(f"frame {each.frame} of {each.job}" for each in gpu.intruders)
        jobs = ", ".join(dict.fromkeys(each.job for each in gpu.frames))
        return {
            "quarantined": f"Quarantined: {gpu.fault}.",
            "wrong frame": f"In use, without a booking, by {intruders}.",
            "idle": f"Booked by {jobs}, but it has done no work for over a minute.",
            "hot": f"It is at {figures.temperature_c} °C, and may be throttling.",
            "missing": "Its host no longer finds it.",
            "offline": "Its host is not connected.",
            "locked": f"{self._why_shut(gpu.host) or 'Locked'}: nothing more is booked on it.",
        }.get(self.state(uuid), "")

    def _trouble(self, gpu: cuefarm.GpuInfo, now: datetime) -> str | None:
        figures, host = self.figures(gpu.uuid), self._hosts.get(gpu.host)
        if gpu.state in ("quarantined", "missing"):
            return gpu.state
        if not host or host.state in ("silent", "down"):
            return "offline"
        if gpu.intruders:
            return "wrong frame"
        # An empty card counts as busy, since a frame that is unparked onto it started long ago.
        if not gpu.frames or figures.utilization is None or figures.utilization >= _IDLE_PERCENT:
            self._busy_at[gpu.uuid] = now
        else:
            booked_at = min(frame.started_at for frame in gpu.frames)
            if now - max(booked_at, self._busy_at.get(gpu.uuid, booked_at)) > _IDLE_AFTER:
                return "idle"
        is_shut = gpu.state == "locked" or self._why_shut(gpu.host)
        if (figures.temperature_c or 0) >= HOT_C and (gpu.frames or not is_shut):
            return "hot"
        return "locked" if is_shut else None

    def _why_shut(self, name: str) -> str:
        """Says why nothing is booked on any card of a host, if that is so."""
        if not (host := self._hosts.get(name)):
            return ""
        if host.fault or host.locked:
            return f"Its host is {'quarantined' if host.fault else 'locked'}"
        # An owner who takes back only some cards locks just those.
        cards = map(self.by_uuid.__getitem__, self.by_host[name])
        is_whole = host.reclaimed and not any(x.state == "locked" and not x.locked for x in cards)
        return "Its host's owner has taken it back" if is_whole else ""
