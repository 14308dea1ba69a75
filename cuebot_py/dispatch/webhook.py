"""Posts the farm's chief events to the webhook, from a thread that nothing waits for."""

import http.client
import json
import logging
import queue
import threading
import time
import urllib.request
from contextlib import suppress

from cuebot_py.store.rows import Row, Rows
from cuefarm.model.settings import without_secret

_KINDS = ("job_finished", "quarantine", "alert")
_BACKLOG = 1000
_CALL_SECONDS = 10
_PAUSES = (0, 1, 5)

_log = logging.getLogger(__name__)


class Webhook:
    """A queue of history entries, and the thread that posts them."""

    def __init__(self) -> None:
        self._outbox: queue.Queue[tuple[str, Row]] = queue.Queue(_BACKLOG)
        threading.Thread(target=self._deliver, name="webhook", daemon=True).start()

    def committed(self, url: str | None, rows: Rows) -> None:
        for entry in rows.get("history", ()):
            if url and entry["kind"] in _KINDS:
                with suppress(queue.Full):  # the history has it all the same
                    self._outbox.put_nowait((url, entry))

    def _deliver(self) -> None:
        while True:
            url, entry = self._outbox.get()
            for pause in _PAUSES:
                time.sleep(pause)
                if not (trouble := _post(url, entry)):
                    break
            else:
                _log.warning("The webhook %s missed an event: %s.", without_secret(url), trouble)


def _post(url: str, entry: Row) -> str | None:
    # Slack shows `text`, reads < and & in it as markup, and passes over the other keys.
    text = entry["text"].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps(entry | {"text": text, "at": entry["at"].isoformat()}).encode()
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=_CALL_SECONDS).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        return str(getattr(error, "reason", None) or type(error).__name__)
    return None
