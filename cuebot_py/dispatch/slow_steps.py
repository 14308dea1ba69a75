"""Logs whatever has held up booking for too long, with its cause."""

import logging
from collections.abc import Mapping

from cuebot_py.startup.garbage_collection import SLOW_SECONDS
from cuebot_py.store.rows import Rows

_log = logging.getLogger(__name__)


def log_if_slow(what: str, seconds: Mapping[str, float], rows: Rows) -> None:
    """Warns of work that took too long. `seconds` is by cause, and `rows` is what it changed."""
    if (total := sum(seconds.values())) <= SLOW_SECONDS:
        return
    cause = max(seconds, key=seconds.__getitem__)
    text = f"{what} held up booking for {total:.2f} s, mostly in {cause}."
    if rows:
        table = max(rows, key=lambda name: len(rows[name]))
        text += f" It changed {len(rows[table]):,} rows of {table}."
    commands = [entry["text"] for entry in rows.get("history", ()) if entry["kind"] == "command"]
    _log.warning("%s", " ".join([text, *commands[:3]]))
