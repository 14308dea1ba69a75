"""Lists what needs a wrangler now. An alert goes away with its cause."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cuefarm
from cuegui_py import words
from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.poll import Poll
from cuegui_py.widgets.columns import Column, state_column
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.table import Answers

_TARGET_SECONDS = 5
_GRAVEST_FIRST = (
    "down",
    "quarantined",
    "failed",
    "held",
    "silent",
    "wrong frame",
    "missing",
    "dead",
    "idle",
    "hot",
)


@dataclass(frozen=True, slots=True)
class Alert:
    """A trouble of one host, card, job or target, which `key` identifies."""

    state: str
    kind: str
    key: str
    subject: str
    text: str


def alerts(live: LiveFarm) -> Iterator[Alert]:
    for host in live.hosts.values():
        if host.state != "up":
            text = host.fault or "Its agent is not connected."
            yield Alert(host.state, "host", host.name, host.name, text)
    for uuid, trouble in live.cards.troubles.items():
        if trouble in _GRAVEST_FIRST:
            gpu = live.cards.by_uuid[uuid]
            yield Alert(
                trouble, "card", uuid, f"{gpu.host} GPU {gpu.index}", live.cards.explain(uuid)
            )
    for job in live.jobs.values():
        if held := job.frames["held"]:
            text = f"{words.counted(held, 'frame')} held, for a silent host or a wrangler."
            yield Alert("held", "held job", job.id, job.name, text)
        if job.frames["dead"] and job.state != "killed":
            total = words.counted(sum(job.frames.values()), "frame")
            text = f"{job.frames['dead']:,} of {total} dead."
            yield Alert("failed" if job.finished else "dead", "job", job.id, job.name, text)


def _of_targets(targets: Iterable[cuefarm.TargetInfo]) -> Iterator[Alert]:
    for target in (each for each in targets if each.trouble):
        text = f"Messages fail: {target.trouble}. {words.counted(target.waiting, 'event')} waiting."
        yield Alert("failed", "target", target.name, f"target {target.name}", text)


def _gravity(alert: Alert) -> int:
    return _GRAVEST_FIRST.index(alert.state) if alert.state in _GRAVEST_FIRST else 0


_COLUMNS: list[Column[Alert]] = [
    state_column(lambda alert: alert.state, "quarantined"),
    Column("Where", lambda alert: alert.subject, "0" * 19),
    Column("What", lambda alert: alert.text, tone=lambda alert: "quiet"),
]


class Alerts(Answers[Alert]):
    """The table of alerts, the gravest first. Opening one goes to its subject."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__("alerts", _COLUMNS, lambda alert: (alert.kind, alert.key), "All is well.")
        self._context = context
        self._targets: list[cuefarm.TargetInfo] = []
        self.opened.connect(self._go_to)
        Poll(self, context.live, _TARGET_SECONDS, self._take_targets).ask(cuefarm.Farm.targets)

    def review(self) -> None:
        found = [*alerts(self._context.live), *_of_targets(self._targets)]
        self.show_records(sorted(found, key=_gravity))

    def _take_targets(self, targets: list[cuefarm.TargetInfo]) -> None:
        self._targets = targets
        self.review()

    def _go_to(self, alert: Alert) -> None:
        if alert.kind in ("job", "held job"):
            self._context.job_wanted.emit(alert.key, None)
        elif alert.kind != "target":
            (self._context.host_wanted if alert.kind == "host" else self._context.card_wanted).emit(
                alert.key
            )
