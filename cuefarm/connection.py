"""Calls to the dispatcher: with the token, repeated while it is away, raising only our errors."""

import getpass
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import grpc

from cuefarm.config import Config
from cuefarm.errors import Error, Unreachable
from cuefarm.wire import farm_pb2_grpc
from cuefarm.wire.codec import decode
from cuefarm.wire.transport import CHANNEL_OPTIONS, USER_HEADER, error_of, token_metadata

_T = TypeVar("_T")

RETRY_PAUSE = 0.1
_PATIENCE = 30.0
_LISTING_TIMEOUT = 600.0  # a million frames take a while; pings notice a dead server sooner


class Connection:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.address = config.address
        self._metadata = (*token_metadata(config.token), (USER_HEADER, _login()))
        self._channel = grpc.insecure_channel(config.address, CHANNEL_OPTIONS)
        self._closed = False
        self.stub = farm_pb2_grpc.FarmStub(self._channel)

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def call(self, method: Callable[..., _T], request: object, patience: float | None = None) -> _T:
        timeout = _PATIENCE if patience is None else patience
        return self._persist(lambda: self._invoke(method, request, timeout), patience)

    def command(self, method: Callable[..., _T], request: Any) -> _T:
        """The request id makes a repeat harmless."""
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
        """One try. Running out of time raises `Unreachable`, as any other silence does."""
        replies = self._invoke(method, request, timeout)
        try:
            yield from replies
        except grpc.RpcError as failure:
            raise error_of(failure, self.address) from None
        finally:
            replies.cancel()

    def follow(self, method: Callable[..., Any], request: object, reconnect: bool) -> Iterator[Any]:
        """A stream that has no end."""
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
        return method(request, metadata=self._metadata, timeout=timeout)

    def _persist(self, action: Callable[[], _T], patience: float | None) -> _T:
        deadline = time.monotonic() + (_PATIENCE if patience is None else patience)
        while True:
            try:
                return action()
            except grpc.RpcError as failure:
                error = error_of(failure, self.address)
                if not isinstance(error, Unreachable) or time.monotonic() >= deadline:
                    raise error from None
            time.sleep(RETRY_PAUSE)


def _login() -> bytes:
    try:
        return getpass.getuser().encode(errors="replace")
    except (KeyError, OSError):
        return b""
