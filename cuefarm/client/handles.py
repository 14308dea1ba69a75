"""Handles on the parts of a farm that wranglers run: hosts, cards, pools, shows and so on."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, ClassVar, TypeVar

from cuefarm.client.connection import Connection
from cuefarm.errors import MistakeWarning, NotFound, Refused, no_such
from cuefarm.model.agent_messages import DEFAULT_POOL
from cuefarm.model.records.frames import AttemptInfo
from cuefarm.model.records.hosts import GpuInfo, GpuReading, HostInfo
from cuefarm.model.records.reports import HistoryEntry
from cuefarm.model.records.settings import LimitInfo, PoolInfo, ServiceInfo, ShowInfo
from cuefarm.model.settings import setting_texts
from cuefarm.model.targets import TARGET, TargetInfo
from cuefarm.values.checks import check_name, check_text, check_whole, plain_int
from cuefarm.values.units import parse_duration
from cuefarm.wire import farm_pb2 as pb

_Info = TypeVar("_Info", PoolInfo, ServiceInfo, LimitInfo, ShowInfo, TargetInfo)


class Handle:
    """Stands for one part of a farm, which only its methods change."""

    def __init__(self, connection: Connection, **identity: str) -> None:
        self._connection = connection
        self._stub = connection.stub
        vars(self).update(identity)

    if not TYPE_CHECKING:  # or a type checker would let any attribute be set

        def __setattr__(self, name: str, value: object) -> None:
            if not name.startswith("_") and not hasattr(type(self), name):
                warnings.warn(
                    f"Setting {name!r} on a {type(self).__name__} changes nothing on the farm. "
                    "Call one of its methods, or begin the name of a note of your own with _.",
                    MistakeWarning,
                    stacklevel=2,
                )
            super().__setattr__(name, value)


class _Named(Handle):
    name: str

    def __init__(self, connection: Connection, name: str) -> None:
        super().__init__(connection, name=name)

    def __repr__(self) -> str:
        return f"<cuefarm.{type(self).__name__} {self.name!r}>"


class Host(_Named):
    """A machine of the farm."""

    def info(self) -> HostInfo:
        request = pb.ListHostsRequest(host=self.name)
        return self._connection.listing(self._stub.ListHosts, request, HostInfo)[0]

    def attempts(self, *, ended: int = 0) -> list[AttemptInfo]:
        """Lists the attempts that run on it, and so many of the newest that have `ended`, oldest
        first.
        """
        request = pb.ListHostAttemptsRequest(
            host=self.name, ended=check_whole(ended, "ended", 0, 10**6)
        )
        return self._connection.listing(self._stub.ListHostAttempts, request, AttemptInfo)

    def lock(self) -> None:
        """Books nothing more on it. Running frames go on."""
        self._set_locked(True)

    def unlock(self) -> None:
        self._set_locked(False)

    def drain(self, *, now: bool = False) -> None:
        """Locks it, so that it empties. With `now`, its frames leave at once, spending no retry."""
        self._set_locked(True, recall=bool(now))

    def set(self, **settings: object) -> None:
        """Changes the host's settings.

        `pool` overrides its agent's, and `tags` add to its agent's. None undoes either.
        """
        change_settings(self._connection, "host", self.name, settings)

    def quarantine(self) -> None:
        """Sets the host aside for repair.

        It takes no frame, and those that fail on it spend no retry.
        """
        self._connection.command(self._stub.QuarantineHost, pb.HostCommand(host=self.name))

    def clear(self) -> None:
        """Ends its quarantine."""
        self._connection.command(self._stub.ClearHost, pb.HostCommand(host=self.name))

    def remove(self) -> None:
        """Takes a host whose agent has stopped off the farm. Its frames run again elsewhere."""
        self._connection.command(self._stub.RemoveHost, pb.HostCommand(host=self.name))

    def reclaim(self, *, gpus: Iterable[int] = (), duration: str | None = None) -> None:
        """Takes it, or only these cards, for its owner. Frames leave at once, spending no retry."""
        listed = gpus if isinstance(plain_int(gpus), Iterable) else [gpus]
        request = pb.ReclaimHostRequest(
            host=self.name,
            reclaimed=True,
            gpus=[check_whole(index, "gpu", 0, 10**6) for index in listed],
            seconds=None if duration is None else parse_duration(duration, "duration"),
        )
        self._connection.command(self._stub.ReclaimHost, request)

    def lend(self) -> None:
        """Undoes `reclaim`."""
        self._connection.command(self._stub.ReclaimHost, pb.ReclaimHostRequest(host=self.name))

    def comment(self, text: str) -> None:
        request = pb.CommentRequest(host=self.name, text=check_text(text, "comment"))
        self._connection.command(self._stub.Comment, request)

    def history(self, count: int = 100) -> list[HistoryEntry]:
        return read_history(self._connection, count, host=self.name)

    def _set_locked(self, locked: bool, recall: bool = False) -> None:
        request = pb.LockHostRequest(host=self.name, locked=locked, recall=recall)
        self._connection.command(self._stub.LockHost, request)


class Gpu(Handle):
    """One card, or one MIG instance."""

    uuid: str

    def __init__(self, connection: Connection, uuid: str) -> None:
        super().__init__(connection, uuid=uuid)

    def __repr__(self) -> str:
        return f"<cuefarm.Gpu {self.uuid}>"

    def info(self) -> GpuInfo:
        return find_gpu(self._connection, self.uuid, None)

    def readings(self) -> list[GpuReading]:
        """Lists the last 120 readings, oldest first, but not from before a restart of the
        dispatcher.
        """
        request = pb.ListReadingsRequest(uuid=self.uuid)
        return self._connection.listing(self._stub.ListReadings, request, GpuReading)

    def lock(self) -> None:
        """Books nothing more on it. Running frames go on."""
        self._set_locked(True)

    def unlock(self) -> None:
        self._set_locked(False)

    def clear(self) -> None:
        """Ends its quarantine. A new fault starts another."""
        request = pb.ClearGpuRequest(uuid=self.uuid)
        self._connection.command(self._stub.ClearGpu, request)

    def _set_locked(self, locked: bool) -> None:
        request = pb.LockGpuRequest(uuid=self.uuid, locked=locked)
        self._connection.command(self._stub.LockGpu, request)


def find_gpu(connection: Connection, uuid_or_host: str, index: int | None) -> GpuInfo:
    request = pb.ListHostsRequest(**{"uuid" if index is None else "host": uuid_or_host})
    gpus = connection.listing(connection.stub.ListGpus, request, GpuInfo)
    found = [gpu for gpu in gpus if (gpu.uuid == uuid_or_host or gpu.index == index)]
    # A card that was replaced leaves its index to the new one.
    found = [gpu for gpu in found if gpu.state != "missing"] or found
    if len(found) > 1:
        uuids = ", ".join(gpu.uuid for gpu in found)
        raise Refused(f"Several cards of {uuid_or_host} have index {index}. Give a UUID: {uuids}.")
    if not found:
        name = repr(uuid_or_host) if index is None else f"{index} on {uuid_or_host!r}"
        raise NotFound(f"There is no GPU {name}. Give a UUID, or a host and an index.")
    return found[0]


class _Settable(_Named):
    _KIND: ClassVar[str]

    def set(self, **settings: object) -> None:
        """Makes it if it is new, and changes only what is given. None restores a default."""
        change_settings(self._connection, self._KIND, self.name, settings)

    def delete(self) -> None:
        request = pb.SettingsRequest(kind=self._KIND, name=self.name)
        self._connection.command(self._stub.DeleteSettings, request)

    def _among(self, listed: list[_Info]) -> _Info:
        for info in listed:
            if info.name == self.name:
                return info
        raise no_such(self._KIND, self.name, [info.name for info in listed])


class Pool(_Settable):
    """A group of hosts, and how their cards are shared and chosen."""

    _KIND = "pool"

    def info(self) -> PoolInfo:
        return self._among(self._connection.listing(self._stub.ListPools, pb.Empty(), PoolInfo))


class Service(_Settable):
    """A preset of a layer's resources. Jobs that are already submitted keep what they got."""

    _KIND = "service"

    def info(self) -> ServiceInfo:
        listed = self._connection.listing(self._stub.ListServices, pb.Empty(), ServiceInfo)
        return self._among(listed)


class Limit(_Settable):
    """A number of `seats`, such as a licence's, counted `per` "frame" or "host"."""

    _KIND = "limit"

    def info(self) -> LimitInfo:
        return self._among(self._connection.listing(self._stub.ListLimits, pb.Empty(), LimitInfo))


class Target(_Settable):
    """A place that the farm sends news to. Only an admin may change or test it.

    `set` takes its `url`, and the `events` that it is told of even if no job names it.
    """

    _KIND = TARGET

    def info(self) -> TargetInfo:
        return self._among(self._connection.listing(self._stub.ListTargets, pb.Empty(), TargetInfo))

    def test(self) -> None:
        """Sends it a message now, and raises `Refused` with the cause if that fails."""
        self._connection.call(self._stub.TestTarget, pb.TestTargetRequest(name=self.name))


class Show(_Settable):
    """What jobs belong to, and what shares the farm."""

    _KIND = "show"

    def set(self, *, pool: object = DEFAULT_POOL, **settings: object) -> None:
        """Sets its guaranteed `cores` and `gpus` in a pool, and `max_cores` and `max_gpus`."""
        pool = check_name(pool, "pool")
        super().set(**{f"{pool}/{key}": value for key, value in settings.items()})

    def info(self) -> list[ShowInfo]:
        """Returns one record for each pool that it subscribes to or is using."""
        listed = self._connection.listing(self._stub.ListShows, pb.Empty(), ShowInfo)
        self._among(listed)
        return [info for info in listed if info.name == self.name]


def change_settings(
    connection: Connection, kind: str, name: str, settings: Mapping[str, object]
) -> None:
    request = pb.SettingsRequest(kind=kind, name=name, settings=setting_texts(settings))
    connection.command(connection.stub.ChangeSettings, request)


def read_history(
    connection: Connection, count: int, job: str | None = None, host: str | None = None
) -> list[HistoryEntry]:
    request = pb.ListHistoryRequest(job=job, host=host, count=check_whole(count, "count", 1, 10**6))
    return connection.listing(connection.stub.ListHistory, request, HistoryEntry)
