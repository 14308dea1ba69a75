"""Finds what needs a wrangler now. An alert goes away with its cause."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from PySide6.QtCore import QObject, QSettings, Signal
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.live.clock import every
from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.health import Health, is_failing, is_slow
from cuegui_py.live.poll import Poll

_REVIEW_MS = 1000
_TARGET_SECONDS = 5
_ACKNOWLEDGED = "acknowledged"
_FORGOTTEN_AFTER_SECONDS = 60
"""How long an alert must be gone for its acknowledgement to lapse, since some come and go."""
_GRAVEST_FIRST = (
    "down", "quarantined", "failed", "held", "silent", "failing", "wrong frame", "missing", "dead",
    "late", "stuck", "bad pictures", "slow", "idle", "hot",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Alert:
    """A trouble of one job, host, card, target or layer, which `key` identifies."""

    state: str
    kind: Literal["job", "host", "card", "target", "layer"]
    key: str
    subject: str
    text: str

    @property
    def id(self) -> str:
        """What stays the same while it lasts. A trouble that turns into another is a new alert."""
        return f"{self.kind} {self.key} {self.state}"


class Alerts(QObject):
    """The farm's alerts, the gravest first, and which of them this wrangler has acknowledged."""

    changed = Signal()

    def __init__(
        self, window: QWidget, live: LiveFarm, health: Health, settings: QSettings
    ) -> None:
        super().__init__(window)
        self.all: list[Alert] = []
        self._live, self._health, self._settings = live, health, settings
        self._targets: list[cuefarm.TargetInfo] = []
        stored = str(settings.value(_ACKNOWLEDGED, "")).splitlines()
        self._unseen_for = dict.fromkeys(stored, 0.0)
        """By the id of each that is acknowledged, the seconds for which it has been gone."""
        self._reviewed_at = time.monotonic()
        Poll(window, live, _TARGET_SECONDS, self._take_targets).ask(cuefarm.Farm.targets)
        every(_REVIEW_MS, self, self._review)

    @property
    def open(self) -> list[Alert]:
        return [alert for alert in self.all if not self.is_acknowledged(alert)]

    def is_acknowledged(self, alert: Alert) -> bool:
        return alert.id in self._unseen_for

    def acknowledge(self, alerts: Iterable[Alert], is_known: bool = True) -> None:
        for alert in alerts:
            if is_known:
                self._unseen_for[alert.id] = 0
            else:
                self._unseen_for.pop(alert.id, None)
        self._save()
        self.changed.emit()

    def _take_targets(self, targets: list[cuefarm.TargetInfo]) -> None:
        self._targets = targets

    def _review(self) -> None:
        live, earlier, self._reviewed_at = self._live, self._reviewed_at, time.monotonic()
        if live.heard_at and not live.is_current:
            return
        found = [*_of_jobs(live), *_of_hosts(live, self._health), *_of_targets(self._targets)]
        found.sort(key=lambda alert: _GRAVEST_FIRST.index(alert.state))
        if live.is_current and self._unseen_for:
            self._age_acknowledgements({alert.id for alert in found}, self._reviewed_at - earlier)
        if found != self.all:
            self.all = found
            self.changed.emit()

    def _age_acknowledgements(self, present: set[str], seconds: float) -> None:
        aged = {id: 0 if id in present else gone + seconds for id, gone in self._unseen_for.items()}
        self._unseen_for = {
            id: each for id, each in aged.items() if each < _FORGOTTEN_AFTER_SECONDS
        }
        if len(self._unseen_for) < len(aged):
            self._save()

    def _save(self) -> None:
        self._settings.setValue(_ACKNOWLEDGED, "\n".join(self._unseen_for))


def _of_jobs(live: LiveFarm) -> Iterator[Alert]:
    for job in live.jobs.values():
        counts = job.frames
        if job.late or job.stuck or job.bad_pictures or counts["dead"] or counts["held"]:
            for state, text in _troubles_of(job) if job.state != "killed" else ():
                yield Alert(state, "job", job.id, job.name, text)


def _troubles_of(job: cuefarm.JobInfo) -> Iterator[tuple[str, str]]:
    if job.late and not job.finished:
        end = f", and should finish at {words.clock(job.expected_at)}" if job.expected_at else ""
        yield "late", f"It is due at {words.clock(job.due)}{end}."
    if held := job.frames["held"]:
        yield "held", f"{words.counted(held, 'frame')} held, for a silent host or a wrangler."
    elif job.stuck and job.state != "paused" and not job.parked:
        yield "stuck", "It cannot finish as things stand."
    if dead := job.frames["dead"]:
        total = words.counted(sum(job.frames.values()), "frame")
        yield "failed" if job.finished else "dead", f"{dead:,} of {total} dead."
    if job.bad_pictures:
        yield "bad pictures", f"{words.counted(job.bad_pictures, 'bad picture')}."


def _of_hosts(live: LiveFarm, health: Health) -> Iterator[Alert]:
    for name, host in live.hosts.items():
        if host.loan_trouble:
            text = f"It may still be running and costing money, since {host.loan_trouble}."
            yield Alert("stuck", "host", name, name, text)
        elif words.shown_state(host) in _GRAVEST_FIRST:
            text = f"Quarantined: {host.fault}." if host.fault else "Its agent is not connected."
            yield Alert(host.state, "host", name, name, text)
        elif (lately := health.by_host.get(name)) and not host.locked:
            if is_failing(lately):
                text = (
                    f"{lately.failure_rate:.0%} of its last {lately.attempts} attempts failed, "
                    f"against {lately.others_failure_rate:.0%} elsewhere on the same layers."
                )
                yield Alert("failing", "host", name, name, text)
            elif lately.speed and is_slow(lately):
                text = (
                    f"It takes {1 / lately.speed:.1f} times as long as others on the same layers."
                )
                yield Alert("slow", "host", name, name, text)
    for uuid, trouble in live.cards.troubles.items():
        if trouble in _GRAVEST_FIRST:
            gpu, text = live.cards.by_uuid[uuid], live.cards.explain(uuid)
            yield Alert(trouble, "card", uuid, f"{gpu.host} GPU {gpu.index}", text)


def _of_targets(targets: Iterable[cuefarm.TargetInfo]) -> Iterator[Alert]:
    for target in (each for each in targets if each.trouble):
        text = f"Messages fail: {target.trouble}. {words.counted(target.waiting, 'event')} waiting."
        yield Alert("failed", "target", target.name, f"target {target.name}", text)
