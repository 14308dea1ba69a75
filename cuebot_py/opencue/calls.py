"""The calls that are served. A handler takes a request, and returns its reply's fields."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from cuebot_py.opencue.rqd.hosts import RqdHosts
from cuebot_py.service.service import Service
from cuefarm.errors import no_such

Fields = dict[str, Any]
Handler = Callable[[Service, Any], Awaitable[Fields | None]]
_H = TypeVar("_H", bound=Handler)

HANDLERS: dict[str, Handler] = {}
"""By service and method, as in `Job.Pause`."""
PEER: ContextVar[str] = ContextVar("peer")
"""The address of the call that is being served."""
RQDS: ContextVar[RqdHosts | None] = ContextVar("rqds")
"""The RQDs of the port that was called, or None if it lets none join."""


class Unsupported(Exception):
    """The call is served, but not for what was asked."""


def serves(*calls: str) -> Callable[[_H], _H]:
    def enter(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(calls, handler))
        return handler

    return enter


def named(kind: str, name: str, messages: list[Fields]) -> Fields:
    for message in messages:
        if message["name"] == name:
            return message
    raise no_such(kind, name, [message["name"] for message in messages])
