"""Lists the frames that have a card, or are parked off it: what each books, and uses."""

from typing import NamedTuple

import cuefarm
from cuegui_py import words
from cuegui_py.live.poll import Poll
from cuegui_py.widgets.basics import Label
from cuegui_py.widgets.columns import Column, quantity
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.table import Answers

_POLL_SECONDS = 2
_MOST_LESSONS = 3


class Tenant(NamedTuple):
    """An open attempt on a card. One that is parked has nothing of it booked."""

    attempt: cuefarm.AttemptInfo
    booked: cuefarm.GpuFrame | None
    layer: cuefarm.LayerInfo | None

    @property
    def share(self) -> str:
        if not self.booked:
            return "parked"
        is_learned = self.layer and self.layer.gpu_share_auto
        share = words.percent(self.booked.share) if self.booked.share else "by memory"
        return f"{share} auto" if is_learned else share

    @property
    def memory(self) -> str:
        used = words.size(self.attempt.max_gpu_memory_mib)
        if not self.booked:
            return used
        return f"{used or '?'} of {words.size(self.booked.memory_mib)}{' cap' * self.booked.capped}"


_COLUMNS: list[Column[Tenant]] = [
    Column(
        "Frame",
        lambda each: f"{each.attempt.job} {each.attempt.frame}",
        "0" * 20,
        tip=lambda each: f"Frame {each.attempt.frame} of {each.attempt.layer}, {each.attempt.job}",
    ),
    Column(
        "Booked",
        lambda each: each.share,
        "100% auto",
        tone=lambda x: "text" if x.booked else "cold",
    ),
    quantity("Used", lambda each: each.attempt.gpu_duty, words.percent, "100%"),
    Column("Memory", lambda each: each.memory),
]


class Tenants(Answers[Tenant]):
    """The tenants of one card, and in `lessons` what their layers have learned of sharing."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__("tenants", _COLUMNS, lambda x: x.attempt.log_path, "No frame has it.")
        self.lessons = Label(tone="quiet", wraps=True)
        self._poll: Poll[list[Tenant]] = Poll(
            self, context.live, _POLL_SECONDS, self._show, self.show_nothing
        )
        self.opened.connect(
            lambda x: context.job_wanted.emit(x.attempt.job_id, (x.attempt.layer, x.attempt.frame))
        )

    def follow(self, gpu: cuefarm.GpuInfo) -> None:
        self._show([])
        self.show_nothing()
        self._poll.ask(lambda farm: _tenants(farm, gpu))

    def _show(self, tenants: list[Tenant]) -> None:
        self.show_records(tenants)
        learned = {
            f"{each.attempt.job} {each.layer.name}: {each.layer.gpu_lessons}": None
            for each in tenants
            if each.layer and each.layer.gpu_lessons
        }
        self.lessons.say("\n".join([*learned][:_MOST_LESSONS]))
        self.lessons.setVisible(bool(learned))


def _tenants(farm: cuefarm.Farm, gpu: cuefarm.GpuInfo) -> list[Tenant]:
    booked = {(x.job_id, x.layer, x.frame): x for x in farm.gpu(gpu.uuid).info().frames}
    attempts = [x for x in farm.host(gpu.host).attempts(ended=0) if gpu.uuid in x.gpus]
    layers = {
        (job_id, layer.name): layer
        for job_id in {each.job_id for each in attempts}
        for layer in farm.job(job_id).layers()
    }
    return [
        Tenant(x, booked.get(key), layers.get(key[:2]))
        for x in attempts
        if (key := (x.job_id, x.layer, x.frame)) in booked or x.parked
    ]
