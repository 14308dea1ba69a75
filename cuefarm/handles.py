"""Handles on the parts of a farm that wranglers run: hosts, cards, pools and services."""

from typing import ClassVar, TypeVar

from cuefarm.connection import Connection, new_request_id
from cuefarm.errors import NotFound, Refused, no_such
from cuefarm.records import GpuInfo, HostInfo, PoolInfo, ServiceInfo
from cuefarm.settings import setting_text
from cuefarm.wire import farm_pb2 as pb

_Info = TypeVar("_Info", PoolInfo, ServiceInfo)


class _Named:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._stub = connection.stub
        self.name = name

    def __repr__(self) -> str:
        return f"<cuefarm.{type(self).__name__} {self.name!r}>"


class Host(_Named):
    """A machine of the farm."""

    def info(self) -> HostInfo:
        request = pb.ListHostsRequest(host=self.name)
        return self._connection.listing(self._stub.ListHosts, request, HostInfo)[0]

    def lock(self) -> None:
        """Books nothing more on it. Running frames go on."""
        self._set_locked(True)

    def unlock(self) -> None:
        self._set_locked(False)

    def _set_locked(self, locked: bool) -> None:
        request = pb.LockHostRequest(request_id=new_request_id(), host=self.name, locked=locked)
        self._connection.call(self._stub.LockHost, request)


class Gpu:
    """One card, or one MIG instance."""

    def __init__(self, connection: Connection, uuid: str) -> None:
        self._connection = connection
        self._stub = connection.stub
        self.uuid = uuid

    def __repr__(self) -> str:
        return f"<cuefarm.Gpu {self.uuid}>"

    def info(self) -> GpuInfo:
        return find_gpu(self._connection, self.uuid, None)

    def lock(self) -> None:
        """Books nothing more on it. Running frames go on."""
        self._set_locked(True)

    def unlock(self) -> None:
        self._set_locked(False)

    def clear(self) -> None:
        """Ends its quarantine. A new fault starts another."""
        request = pb.ClearGpuRequest(request_id=new_request_id(), uuid=self.uuid)
        self._connection.call(self._stub.ClearGpu, request)

    def _set_locked(self, locked: bool) -> None:
        request = pb.LockGpuRequest(request_id=new_request_id(), uuid=self.uuid, locked=locked)
        self._connection.call(self._stub.LockGpu, request)


def find_gpu(connection: Connection, uuid_or_host: str, index: int | None) -> GpuInfo:
    request = pb.ListHostsRequest(host=None if index is None else uuid_or_host)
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
        texts = {key: setting_text(value, key) for key, value in settings.items()}
        request = pb.SettingsRequest(
            request_id=new_request_id(), kind=self._KIND, name=self.name, settings=texts
        )
        self._connection.call(self._stub.ChangeSettings, request)

    def delete(self) -> None:
        request = pb.SettingsRequest(request_id=new_request_id(), kind=self._KIND, name=self.name)
        self._connection.call(self._stub.DeleteSettings, request)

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
