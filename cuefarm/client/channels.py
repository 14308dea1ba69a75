"""A channel to each of a farm's dispatchers, serving as one to whichever of them leads."""

import queue
from collections.abc import Callable
from typing import Any

import grpc

from cuefarm.errors import NotReady
from cuefarm.model.route import Route
from cuefarm.wire.transport import NO_ANSWER, channel_options, class_of, credentials


class Channels:
    """One gRPC channel to each dispatcher, behind the two methods that a stub needs."""

    def __init__(self, route: Route) -> None:
        options = channel_options(route)
        self.all = [
            grpc.secure_channel(address, credentials(route), options)
            if route.tls
            else grpc.insecure_channel(address, options)
            for address in route.addresses
        ]
        self.leader = 0

    def close(self) -> None:
        for channel in self.all:
            channel.close()

    def find_leader(self, ask: Callable[[grpc.Channel], "grpc.Future[Any]"]) -> None:
        """Asks all at once, so that a frozen one costs nothing. Raises the most telling failure."""
        answered: queue.SimpleQueue[grpc.Future[Any]] = queue.SimpleQueue()
        calls = [ask(channel) for channel in self.all]
        for call in calls:
            call.add_done_callback(answered.put)
        failures: list[Any] = []
        try:
            while len(failures) < len(calls):
                if not (failure := (call := answered.get()).exception()):
                    self.leader = calls.index(call)
                    return
                failures.append(failure)
                if failure.code() not in NO_ANSWER:  # type: ignore[attr-defined]
                    raise failure
            raise min(failures, key=lambda each: class_of(each) is not NotReady)
        finally:
            for call in calls:
                call.cancel()

    def unary_unary(self, *arguments: Any, **options: Any) -> Callable[..., Any]:
        return self._of_leader([each.unary_unary(*arguments, **options) for each in self.all])

    def unary_stream(self, *arguments: Any, **options: Any) -> Callable[..., Any]:
        return self._of_leader([each.unary_stream(*arguments, **options) for each in self.all])

    def _of_leader(self, methods: list[Any]) -> Callable[..., Any]:
        return lambda request, **options: methods[self.leader](request, **options)
