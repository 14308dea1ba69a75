"""Keeps views up to date for the pages that show them, each over one stream of events.

A view is read and encoded once, however many pages show it, and only sent when it has changed.
A slow page gets the newest reading of each view, and none that it has missed.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Annotated

import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, TypeAdapter, ValidationError

from cuebot_py.service.access import checked_as
from cuebot_py.service.service import Service
from cuebot_py.web.page.views import AnyView, View
from cuebot_py.web.site import HEARTBEAT_SECONDS, TheSite, event
from cuebot_py.web.turns import Turns
from cuefarm.errors import Error, InvalidInput, NotReady

router = APIRouter()

_MOST_VIEWS = 40
_VIEWS: TypeAdapter[list[AnyView]] = TypeAdapter(
    Annotated[list[AnyView], Field(max_length=_MOST_VIEWS)]
)
_REST = 10
"""A view is read again no sooner than so many times as long as its last reading took."""

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Shown:
    """A view that some page shows, or has just shown."""

    pages: set[asyncio.Event] = field(default_factory=set)
    """Each is set when there is something new for its page."""
    reading: bytes = b""
    is_stale: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None


class LiveViews:
    """The views that pages show at present."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._shown: dict[View, _Shown] = {}
        self._following: asyncio.Task[None] | None = None
        # First readings have turns of their own, so that a page opens quickly among many.
        self._first_turns, self._later_turns = Turns(rest=1), Turns(rest=2)

    @checked_as("Watch")
    async def events(self, views: list[View]) -> AsyncGenerator[bytes, None]:
        """Yields a `view` event, with the view's index, for each new reading, or else a `beat`."""
        has_news, sent = asyncio.Event(), [b""] * len(views)
        shown = [self._show(view, has_news) for view in views]
        try:
            while True:
                self._service.dispatcher.require_leading()
                has_news.clear()
                news = [i for i, each in enumerate(shown) if each.reading is not sent[i]]
                sent = [each.reading for each in shown]
                events = (event("view", [i, orjson.Fragment(sent[i])]) for i in news)
                yield b"".join(events) or event("beat", time.time())
                with suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await has_news.wait()
        finally:
            for each in shown:
                each.pages.discard(has_news)

    def _show(self, view: View, page: asyncio.Event) -> _Shown:
        if not (shown := self._shown.get(view)):
            shown = self._shown[view] = _Shown()
            shown.task = asyncio.create_task(self._keep_up(view, shown))
        shown.pages.add(page)
        if not self._following or self._following.done():
            self._following = asyncio.create_task(self._follow())
        return shown

    async def _follow(self) -> None:
        """Marks the views of the jobs that change, for as long as any is shown."""
        while self._shown:
            try:
                async with aclosing(self._service.watches.changed_jobs()) as changes:
                    while self._shown:
                        changed = await anext(changes)
                        for view, shown in self._shown.items() if changed else ():
                            if view.follows(changed):
                                shown.is_stale.set()
            except NotReady:
                for shown in self._shown.values():
                    shown.is_stale.set()
                    _wake(shown)  # so that its pages hear of it at once
                await asyncio.sleep(1)

    async def _keep_up(self, view: View, shown: _Shown) -> None:
        try:
            while True:
                async with (self._later_turns if shown.reading else self._first_turns).take():
                    if not shown.pages:
                        return
                    began = time.monotonic()
                    shown.is_stale.clear()
                    reading = await self._read(view)
                if reading and reading != shown.reading:
                    shown.reading = reading
                    _wake(shown)
                await asyncio.sleep(max(view.least_seconds, (time.monotonic() - began) * _REST))
                with suppress(TimeoutError):
                    async with asyncio.timeout(view.most_seconds - view.least_seconds):
                        await shown.is_stale.wait()
        finally:
            del self._shown[view]

    async def _read(self, view: View) -> bytes | None:
        try:
            # The keys of SQLAlchemy's rows are of a subclass of str.
            return orjson.dumps(await view.read(self._service), option=orjson.OPT_NON_STR_KEYS)
        except NotReady:
            self._shown[view].is_stale.set()
            return None
        except Error as error:
            return orjson.dumps({"error": str(error)})
        except Exception:
            _log.exception("A view of the web page failed.")
            return orjson.dumps({"error": "The server failed on this. Its log has the cause."})


def _wake(shown: _Shown) -> None:
    for page in shown.pages:
        page.set()


@router.get("/live")
async def show_views(site: TheSite, request: Request, views: Annotated[str, Query()]) -> Response:
    live: LiveViews = request.app.state.live
    try:
        asked: list[View] = [*_VIEWS.validate_json(views)]
    except ValidationError:
        raise InvalidInput("This address is not one of the page's. Check it.") from None
    return await site.event_stream(live.events(asked))
