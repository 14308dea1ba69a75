"""What the commands that run a server, an agent or the GUI have in common."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click

from cuefarm.client.config import default_data_folder
from cuefarm.errors import Error
from cuefarm.model.route import DEFAULT_ADDRESS
from cuefarm.system.folders import require_system
from cuefarm.values.display import inert

data_option = click.option(
    "--data",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default=default_data_folder(),
    callback=lambda context, option, path: path.expanduser().absolute(),
    help="Where it keeps its state.",
)
policy_option = click.option(
    "--policy",
    metavar="FILE.py",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The house rules, which see every submission and edit.",
)
listen_option = click.option(
    "--listen", metavar="HOST:PORT", default=DEFAULT_ADDRESS, help="Port 0 takes a free one."
)
log_format_option = click.option(
    "--log-format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="Of its own log, on standard error.",
)


@contextmanager
def needs_extra(name: str, *, any_system: bool = False) -> Iterator[None]:
    """Turns a failed import inside the block into advice to install this extra."""
    if not any_system:
        require_system(name)
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"Install it: pip install 'cuefarm[{name}]'"
        raise Error(f"This needs {error.name}, which is missing. {remedy}") from None


def has_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def require_screen() -> None:
    """Refuses to go on without a screen, where Qt would abort with a page about plug-ins."""
    if not (has_screen() or os.environ.get("QT_QPA_PLATFORM")):
        raise Error("There is no screen: DISPLAY is not set. Run it on a desktop.")


def start_logging(log_format: str = "text") -> None:
    """Sends a daemon's log to standard error.

    JSON is for a collector, which also gets what would drown a person: the farm's history.
    """
    handler, as_json = logging.StreamHandler(), log_format == "json"
    handler.setFormatter(_Json() if as_json else _Text("%(asctime)s %(message)s", "%F %T"))
    logging.basicConfig(handlers=[handler])
    for package in ("cuebot_py", "rqd_py"):
        logging.getLogger(package).setLevel(logging.DEBUG if as_json else logging.INFO)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return inert(super().formatMessage(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "traceback": record.exc_info and self.formatException(record.exc_info),
            **{key: getattr(record, key, None) for key in ("kind", "user", "job_id", "host")},
        }
        return json.dumps({key: value for key, value in entry.items() if value})
