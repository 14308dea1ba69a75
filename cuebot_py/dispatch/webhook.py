"""Posts the farm's chief events to the webhook, from a thread that nothing waits for."""

import http.client
import json
import logging
import math
import queue
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

from cuebot_py.store.rows import Row, Rows
from cuefarm.model.settings import without_secret

_KINDS = ("job_finished", "quarantine", "alert")
_BACKLOG = 1000
_CALL_SECONDS = 10
_RETRY_PAUSES = (1, 5)
_SPACING_SECONDS = 1
"""Slack takes one post a second."""
_HURRY_ABOVE = 100
"""With more posts waiting they are not spaced, so that a faster receiver still gets them all."""
_LONGEST_PAUSE = 60

_log = logging.getLogger(__name__)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Makes a redirect an error, since urllib would follow it without the post's body."""

    def redirect_request(self, *arguments: object, **keywords: object) -> None:
        return None


class Webhook:
    """A queue of history entries, and the thread that posts them."""

    def __init__(self, sleep: Callable[[float], None] = time.sleep) -> None:
        self._sleep = sleep
        self._outbox: queue.Queue[tuple[str, Row]] = queue.Queue(_BACKLOG)
        self._is_full = False
        threading.Thread(target=self._serve, name="webhook", daemon=True).start()

    def committed(self, url: str | None, rows: Rows) -> None:
        for entry in rows.get("history", ()):
            if url and entry["kind"] in _KINDS:
                try:
                    self._outbox.put_nowait((url, entry))
                except queue.Full:
                    if not self._is_full:
                        _log.warning(
                            "The webhook is behind, so some events are only in the history."
                        )
                    self._is_full = True

    def _serve(self) -> None:
        while True:
            url, entry = self._outbox.get()
            if trouble := self._deliver(url, entry):
                _log.warning("The webhook %s missed an event: %s.", without_secret(url), trouble)
            if self._outbox.qsize() <= _HURRY_ABOVE:
                self._is_full = False
                self._sleep(_SPACING_SECONDS)

    def _deliver(self, url: str, entry: Row) -> str | None:
        """Posts an entry, in a few tries. Returns what went wrong with the last, if all failed."""
        for pause in (*_RETRY_PAUSES, 0):
            try:
                _post(url, entry)
                return None
            except (OSError, ValueError, http.client.HTTPException) as error:
                trouble = str(getattr(error, "reason", None) or type(error).__name__)
                if isinstance(error, urllib.error.HTTPError):
                    error.close()
                    if HTTPStatus.MULTIPLE_CHOICES <= error.code < HTTPStatus.BAD_REQUEST:
                        return "it redirects. Give its new URL to `cuefarm settings --webhook`"
                    # After the last try too, since the next event goes to the same place.
                    pause = max(pause, _seconds_asked(error.headers.get("Retry-After", "")))
            if pause:
                self._sleep(pause)
        return trouble


def _post(url: str, entry: Row) -> None:
    # Slack shows `text`, reads < and & in it as markup, and passes over the other keys.
    text = entry["text"].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps(entry | {"text": text, "at": entry["at"].isoformat()}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    urllib.request.build_opener(_NoRedirects).open(request, timeout=_CALL_SECONDS).close()


def _seconds_asked(retry_after: str) -> int:
    """Reads a Retry-After header, which has a number of seconds or a date."""
    seconds = 0
    with suppress(ValueError, OverflowError):
        if retry_after.strip().isdigit():
            seconds = int(retry_after)
        else:
            seconds = math.ceil(parsedate_to_datetime(retry_after).timestamp() - time.time())
    return min(seconds, _LONGEST_PAUSE)
