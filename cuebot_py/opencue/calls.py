"""The calls that are served. A handler takes a request, and returns its reply's fields."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from cuebot_py.opencue.native import Native
from cuefarm.errors import no_such

Fields = dict[str, Any]
Handler = Callable[[Native, Any], Awaitable[Fields | None]]
_H = TypeVar("_H", bound=Handler)

HANDLERS: dict[str, Handler] = {}
"""By service and method, as in `Job.Pause`."""
PEER: ContextVar[str] = ContextVar("peer")
"""The address of the call that is being served."""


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
