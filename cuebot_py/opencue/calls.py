"""The calls that are served. A handler takes a request, and returns its reply's fields."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from cuebot_py.opencue.native import Native

Fields = dict[str, Any]
Handler = Callable[[Native, Any], Awaitable[Fields | None]]
_H = TypeVar("_H", bound=Handler)

HANDLERS: dict[str, Handler] = {}
"""By service and method, as in `Job.Pause`."""


class Unsupported(Exception):
    """The call is served, but not for what was asked."""


def serves(*calls: str) -> Callable[[_H], _H]:
    def enter(handler: _H) -> _H:
        HANDLERS.update(dict.fromkeys(calls, handler))
        return handler

    return enter
