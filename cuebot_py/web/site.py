"""What the routes share, and how they answer."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import quote

import orjson
from fastapi import Depends, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from cuebot_py.service.access import CALLER
from cuebot_py.service.authentication import Authenticator
from cuebot_py.service.quotas import Quotas
from cuebot_py.service.service import Service
from cuebot_py.store.pages import Page
from cuebot_py.web.problems import problem_of
from cuebot_py.web.turns import Turns
from cuefarm.errors import Error
from cuefarm.model.tokens import digest_of

HEARTBEAT_SECONDS = 5
"""A stream sends something this often, so that both ends notice when the other has gone."""


@dataclass(frozen=True, slots=True)
class Site:
    """The service, with the same tokens and quotas as gRPC has."""

    service: Service
    authenticator: Authenticator
    quotas: Quotas
    address: str | None
    """Where people reach it, if that is not as a request says."""
    reads: Turns = field(default_factory=lambda: Turns(rest=1))

    def address_for(self, request: Request) -> str:
        return self.address or str(request.base_url)

    def cookie_name(self, request: Request) -> str:
        """Returns a name for this address alone, since all farms on one host share cookies."""
        return f"cuefarm_{digest_of(self.address_for(request))[:8]}"

    def listing(self, request: Request, page: Page[Any]) -> Response:
        """Answers with a page's items, and links to the next page."""
        response = as_json(page.items)
        if page.next is not None:
            query = request.url.include_query_params(cursor=page.next).query
            path = quote(request.scope["path"][1:])
            response.headers["Link"] = f'<{self.address_for(request)}{path}?{query}>; rel="next"'
        return response

    async def stream(
        self, parts: AsyncGenerator[bytes, None], media_type: str, headers: dict[str, str]
    ) -> Response:
        """Answers piece by piece, while the caller is let in. A failure of the first is raised."""
        checked = self._while_allowed(parts)
        return _Stream(await anext(checked), checked, media_type, headers)

    async def event_stream(self, events: AsyncGenerator[bytes, None]) -> Response:
        """Answers with server-sent events. A later failure is sent as the event `problem`."""
        checked = _ending_with_problem(self._while_allowed(events))
        unbuffered = {"X-Accel-Buffering": "no"}  # for nginx
        return _Stream(await anext(checked), checked, "text/event-stream", unbuffered)

    async def _while_allowed(
        self, parts: AsyncGenerator[bytes, None]
    ) -> AsyncGenerator[bytes, None]:
        caller = CALLER.get()
        with self.quotas.stream(caller.digest):
            async with aclosing(parts):
                async for part in parts:
                    self.service.sessions.require_still_in(caller)
                    yield part


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]


async def in_turn(site: TheSite) -> AsyncIterator[None]:
    """Has a request that reads wait for its turn."""
    with site.quotas.stream(CALLER.get().digest):
        async with site.reads.take():
            yield


def as_json(value: object, status: int = 200) -> Response:
    return Response(orjson.dumps(value), status, media_type="application/json")


def event(name: str, value: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), orjson.dumps(value))


async def _ending_with_problem(events: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(events):
        yield await anext(events)
        try:
            async for each in events:
                yield each
        except Error as error:
            yield event("problem", problem_of(error))


class _Stream(StreamingResponse):
    """Closes its source as soon as the client has gone, which Starlette leaves to the collector."""

    def __init__(
        self,
        first: bytes,
        rest: AsyncGenerator[bytes, None],
        media_type: str,
        headers: dict[str, str],
    ) -> None:
        async def whole() -> AsyncIterator[bytes]:
            yield first
            async for part in rest:
                yield part

        super().__init__(whole(), headers=headers, media_type=media_type)
        self._rest = rest

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self._rest):
            with suppress(Error):  # the connection is then cut, which shows that something lacks
                await super().__call__(scope, receive, send)
