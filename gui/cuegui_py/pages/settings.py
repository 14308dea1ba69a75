"""The tables of shows, limits, pools and services, each with its verbs."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from PySide6.QtWidgets import QToolButton, QWidget

import cuefarm
from cuegui_py.live.poll import Poll
from cuegui_py.verbs.fields import NEEDS, form_fields
from cuegui_py.verbs.settings import KINDS, preempt_text
from cuegui_py.verbs.verb import Verbs, begin
from cuegui_py.widgets.basics import STRETCH, Label, fill, row
from cuegui_py.widgets.columns import Column, meter_column, quantity
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.table import Answers

_T = TypeVar("_T", cuefarm.ShowInfo, cuefarm.PoolInfo, cuefarm.ServiceInfo, cuefarm.LimitInfo)

_NAME: Column[Any] = Column("Name", lambda info: info.name, "0" * 10)
_SHOWS: list[Column[cuefarm.ShowInfo]] = [
    _NAME,
    Column("Pool", lambda show: show.pool, "0" * 9),
    meter_column("GPUs booked / share", lambda s: (s.gpus_booked, s.gpus), sample="000.00 / 000"),
    quantity("Ceiling", lambda show: show.max_gpus),
    meter_column(
        "Cores booked / share", lambda s: (s.cores_booked, s.cores), sample="0,000 / 0,000"
    ),
    quantity("Ceiling", lambda show: show.max_cores),
    Column(
        "",
        lambda s: "borrowing" if s.gpus_booked > s.gpus > 0 or s.cores_booked > s.cores > 0 else "",
        tone=lambda show: "warn",
    ),
]


def _limit_note(limit: cuefarm.LimitInfo) -> str:
    if limit.trouble:
        return f"no new seat: {limit.trouble}"
    if limit.seats_usable is not None and limit.seats_usable < limit.seats:
        return f"its licence server has {limit.seats_usable} for the farm"
    return "full" if limit.seats_used >= limit.seats else ""


_LIMITS: list[Column[cuefarm.LimitInfo]] = [
    _NAME,
    meter_column("Seats taken", lambda limit: (limit.seats_used, limit.seats)),
    Column("Per", lambda limit: limit.per, "0" * 6),
    Column(
        "",
        _limit_note,
        tone=lambda limit: "warn",
    ),
]
_POOLS: list[Column[cuefarm.PoolInfo]] = [
    _NAME,
    Column("Hosts by", lambda pool: pool.policy, "risk-balance"),
    Column("Cards by", lambda pool: pool.card_policy, "risk-balance"),
    Column("Compute", lambda pool: pool.compute, "fixed-share "),
    quantity("Slices", lambda pool: pool.slices),
    Column("Preempts", preempt_text),
    Column("Load from", lambda pool: pool.prometheus or "agents"),
]
_SERVICES: list[Column[cuefarm.ServiceInfo]] = [
    _NAME,
    Column(
        "Each frame gets",
        lambda info: ";  ".join(
            f"{f.label} {f.initial}" for f in form_fields(NEEDS, info) if f.initial
        ),
    ),
]


class Settings(QWidget, Generic[_T]):
    """The table of one kind of setting, with the buttons that make, edit and delete one."""

    def __init__(
        self,
        context: ViewContext,
        noun: str,
        columns: Sequence[Column[_T]],
        read: Callable[[cuefarm.Farm], list[_T]],
        purpose: str,
    ) -> None:
        super().__init__()
        existing, new = KINDS[noun]
        self.table: Answers[_T] = Answers(
            f"{noun}s",
            columns,
            lambda info: (info.name, getattr(info, "pool", None)),
            f"There is no {noun}. Press New to make one.",
        )
        self.verbs: Verbs[_T] = Verbs(context, self.table, existing, self.table.selected_records)
        self.new = QToolButton()
        self.new.setText("New…")
        self.new.clicked.connect(lambda: begin(context, self, new, new.verbs[0], [None]))
        self.table.opened.connect(lambda _: self.verbs.actions["Edit"].trigger())
        fill(
            self, row(Label(purpose, "quiet"), STRETCH, self.new, *self.verbs.buttons()), self.table
        )
        Poll(self, context.live, 2, self.table.show_records, self.table.show_nothing).ask(read)


def settings_tabs(context: ViewContext) -> dict[str, Settings[Any]]:
    farm = cuefarm.Farm
    return {
        "Shows": Settings(
            context, "show", _SHOWS, farm.shows, "What each has booked, and is guaranteed."
        ),
        "Limits": Settings(context, "limit", _LIMITS, farm.limits, "Licences and the like."),
        "Pools": Settings(context, "pool", _POOLS, farm.pools, "How hosts and cards are chosen."),
        "Services": Settings(context, "service", _SERVICES, farm.services, "Presets of resources."),
    }
