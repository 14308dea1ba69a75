"""Calls to the dispatcher: with the token, repeated while it is away, raising only our errors."""

import getpass
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import grpc

from cuefarm.client.channels import Channels
from cuefarm.client.config import Config
from cuefarm.errors import Error, NotReady, Unreachable
from cuefarm.values.paths import PathMap
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire import farm_pb2_grpc
from cuefarm.wire.codec import decode
from cuefarm.wire.transport import USER_HEADER, call_metadata, error_of

_T = TypeVar("_T")

RETRY_PAUSE = 0.1
_GREETING = 3.0
_TAKEOVER = 20.0
_PATIENCE = 30.0
_CALL_SECONDS = 25.0
_SEARCH_SECONDS = 2.0
_LISTING_TIMEOUT = 600.0  # a million frames take a while; pings notice a dead server sooner


class Connection:
    """A client's line to the farm. It finds the leading dispatcher, and repeats calls that fail."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.address = str(config.route)
        self.paths: PathMap = PathMap(config.path_map)
        self._metadata: tuple[tuple[str, str | bytes], ...] = (
            *call_metadata(config.token),
            (USER_HEADER, _login()),
        )
        self._channels = Channels(config.route)
        self._knows_leader = False
        self._closed = False
        self.stub = farm_pb2_grpc.FarmStub(cast(grpc.Channel, self._channels))

    def close(self) -> None:
        self._closed = True
        self._channels.close()

    def greet(self, patience: float | None) -> None:
        try:
            self.call(self.stub.Ping, pb.PingRequest(), _GREETING if patience is None else patience)
        except NotReady:
            if patience is not None:
                raise
            self.call(self.stub.Ping, pb.PingRequest(), _TAKEOVER - _GREETING)

    def call(self, method: Callable[..., _T], request: object, patience: float | None = None) -> _T:
        timeout = _CALL_SECONDS if patience is None else patience
        return self._persist(lambda: self._invoke(method, request, timeout), patience)

    def command(self, method: Callable[..., _T], request: Any) -> _T:
        """Sends a command, with a request id that makes a repeat harmless."""
        request.request_id = uuid.uuid4().hex
        return self.call(method, request)

    def listing(self, method: Callable[..., Any], request: object, cls: type[_T]) -> list[_T]:
        def read_pages() -> list[_T]:
            pages = self._invoke(method, request, _LISTING_TIMEOUT)
            return [decode(item, cls) for page in pages for item in page.items]

        return self._persist(read_pages, None)

    def stream(
        self, method: Callable[..., Any], request: object, timeout: float | None
    ) -> Iterator[Any]:
        """Reads a stream, in one try.

        Running out of time raises `Unreachable`, as any other silence does.
        """
        try:
            replies = self._invoke(method, request, timeout)
            try:
                yield from replies
            finally:
                replies.cancel()
        except grpc.RpcError as failure:
            raise self._error_of(failure) from None

    def follow(self, method: Callable[..., Any], request: object, reconnect: bool) -> Iterator[Any]:
        """Reads a stream that has no end."""
        while True:
            try:
                yield from self.stream(method, request, None)
            except Unreachable:
                if not reconnect:
                    raise
            time.sleep(RETRY_PAUSE)

    def _invoke(self, method: Callable[..., _T], request: object, timeout: float | None) -> _T:
        if self._closed:
            raise Error("This connection is closed. Use the job inside its `with connect()` block.")
        if not self._knows_leader and len(self._channels.all) > 1:
            self._channels.find_leader(self._ping)
            self._knows_leader = True
        return method(request, metadata=self._metadata, timeout=timeout)

    def _ping(self, channel: grpc.Channel) -> "grpc.Future[pb.PingReply]":
        ping = farm_pb2_grpc.FarmStub(channel).Ping
        return ping.future(pb.PingRequest(), metadata=self._metadata, timeout=_SEARCH_SECONDS)

    def _error_of(self, failure: grpc.RpcError) -> Error:
        if isinstance(error := error_of(failure, self.address), Unreachable):
            self._knows_leader = False
        return error

    def _persist(self, action: Callable[[], _T], patience: float | None) -> _T:
        deadline = time.monotonic() + (_PATIENCE if patience is None else patience)
        while True:
            try:
                return action()
            except grpc.RpcError as failure:
                error = self._error_of(failure)
                if not isinstance(error, Unreachable) or time.monotonic() >= deadline:
                    raise error from None
            time.sleep(RETRY_PAUSE)


def _login() -> bytes:
    try:
        return getpass.getuser().encode(errors="replace")
    except (KeyError, OSError):
        return b""
