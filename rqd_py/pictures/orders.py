"""Keeps each attempt's order to check its pictures, until its result is acknowledged.

An order has a file, so that the next agent can carry it out on the ending that the keeper has kept.
"""

import json
import logging
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from cuefarm.model.agent_messages import Launch
from cuefarm.model.pictures import PictureCheck, PictureFile
from rqd_py.keeper.messages import Task, known_fields
from rqd_py.paths import mapped_path

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Order:
    """A `PictureCheck` with this host's full paths, and its frame's rights and log."""

    check: PictureCheck
    rights: list[int]
    log_root: str
    log_path: str


def order_for(launch: Launch, task: Task, path_map: dict[str, str]) -> Order:
    assert launch.pictures
    files = tuple(
        replace(file, path=os.path.join(task.cwd, mapped_path(file.path, path_map)))  # noqa: PTH118
        for file in launch.pictures.files
    )
    rights = [] if task.uid is None else [task.uid, *task.gids]
    return Order(replace(launch.pictures, files=files), rights, task.log_root, task.log_path)


class OrderBook:
    """The orders, by attempt id."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._orders: dict[str, Order] = {}

    def get(self, attempt_id: str) -> Order | None:
        return self._orders.get(attempt_id)

    def add(self, attempt_id: str, order: Order) -> None:
        self._orders[attempt_id] = order
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            (self._folder / attempt_id).write_text(json.dumps(asdict(order)))
        except OSError as error:
            _log.warning("A restart would skip the check of a frame's pictures: %s.", error)

    def remove(self, attempt_ids: Iterable[str]) -> None:
        for attempt_id in attempt_ids:
            if self._orders.pop(attempt_id, None):
                self._unlink(attempt_id)

    def recover(self, known: Collection[str]) -> None:
        """Reads the orders of the attempts that the keeper knows, and drops all others."""
        self._orders = {id: order for id, order in self._orders.items() if id in known}
        for path in self._folder.glob("*"):
            if path.name not in known:
                self._unlink(path.name)
                continue
            with suppress(OSError, ValueError, TypeError, KeyError):  # it is shown as unchecked
                self._orders[path.name] = _order_from(path.read_text())

    def _unlink(self, attempt_id: str) -> None:
        with suppress(OSError):
            (self._folder / attempt_id).unlink()


def _order_from(text: str) -> Order:
    values = json.loads(text)
    files = tuple(known_fields(PictureFile, each) for each in values["check"]["files"])
    return known_fields(Order, values | {"check": PictureCheck(files, values["check"]["fails"])})
