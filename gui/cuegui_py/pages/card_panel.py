"""Shows one card: how it is, what has run on it, and its recent readings."""

import numpy as np
from PySide6.QtWidgets import QSizePolicy, QWidget

import cuefarm
from cuegui_py import theme, words
from cuegui_py.live.farm import Touched
from cuegui_py.live.poll import Poll
from cuegui_py.pages.tenants import Tenants
from cuegui_py.widgets.attempts import Attempts
from cuegui_py.widgets.basics import Label, column, fill, heading, split, tabs
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.plot import Plot

_ENDED = 100
_SHARING = {
    "exclusive": "to one frame",
    "enforced": "in shares that are enforced",
    "booked": "in shares that nothing enforces",
}


class CardPanel(QWidget):
    """The details of the card that is chosen on the map."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._cards = context.live.cards
        self._uuid = ""
        self.title, self.facts = heading(), Label(tone="quiet", wraps=True)
        self.trouble = Label(wraps=True)
        self.load = Plot(context, "Load and heat", "{:.0f}".format, over_time=True)
        self.load.add_line("%", "busy")
        self.load.add_line("°C", "warn", dashed=True)
        self.memory = Plot(context, "Memory", words.size, over_time=True)
        self.memory.add_line("used", "later")
        hidden = (
            "Attempt",
            "Layer",
            "Host",
            "Cores",
            "GPUs",
            "Memory",
            "Booked",
            "GPU memory",
            "Exit",
            "Note",
        )
        self.frames = Attempts(context, "card frames", hidden, "Nothing has run on it lately.")
        self.frames.clicked.connect(lambda _: self._open(context))
        self.frames.opened.connect(lambda _: self._open(context))
        self._poll: Poll[list[cuefarm.GpuReading]] = Poll(self, context.live, 3, self._plot)
        about = column(self.title, self.trouble, self.facts, margins=(10, 8), gap=3)
        about.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.tenants = Tenants(context)
        self.tenants.lessons.setContentsMargins(10, 4, 10, 4)
        lists = {"Now": column(self.tenants, self.tenants.lessons), "Lately": self.frames}
        self.lists = tabs("card frames", lists)
        fill(self, about, split("card", {column(self.load, self.memory): 3, self.lists: 2}))
        context.live.changed.connect(self._on_changes)

    def show_card(self, gpu: cuefarm.GpuInfo) -> None:
        if gpu.uuid != self._uuid:
            self._uuid = gpu.uuid
            self._plot([])
            self.tenants.follow(gpu)
            self._poll.ask(lambda farm: farm.gpu(gpu.uuid).readings())
            self.frames.follow(
                lambda farm: [
                    each for each in farm.host(gpu.host).attempts(ended=_ENDED) if self._used(each)
                ]
            )
        self._describe()

    def _on_changes(self, touched: Touched) -> None:
        if touched.everything or self._uuid in touched.cards:
            self._describe()

    def _used(self, attempt: cuefarm.AttemptInfo) -> bool:
        gpu = self._cards.by_uuid.get(self._uuid)
        intruders = {(each.job_id, each.layer, each.frame) for each in gpu.intruders} if gpu else ()
        return (
            self._uuid in attempt.gpus
            or (attempt.job_id, attempt.layer, attempt.frame) in intruders
        )

    def _open(self, context: ViewContext) -> None:
        for attempt in self.frames.selected_records()[:1]:
            context.job_wanted.emit(attempt.job_id, (attempt.layer, attempt.frame, attempt.number))

    def _describe(self) -> None:
        if not (gpu := self._cards.by_uuid.get(self._uuid)):
            return
        figures, trouble = self._cards.figures(gpu.uuid), self._cards.explain(gpu.uuid)
        self.title.say(f"GPU {gpu.index} of {gpu.host}")
        self.trouble.say(trouble, theme.tone_of(self._cards.state(gpu.uuid)))
        self.trouble.setVisible(bool(trouble))
        booked = f"{gpu.share_booked:.0%} and {words.size(gpu.memory_booked_mib)} booked"
        now = []
        if figures.utilization is not None:
            now.append(f"{figures.utilization}% busy")
        if figures.memory_used_mib is not None:
            now.append(f"{words.size(figures.memory_used_mib)} used")
        if figures.memory_unbooked_mib:
            now.append(f"{words.size(figures.memory_unbooked_mib)} unbooked")
        if figures.temperature_c is not None:
            now.append(f"{figures.temperature_c} °C")
        if figures.power_w is not None:
            now.append(f"{figures.power_w} W")
        lines = [
            f"{gpu.model}, {words.size(gpu.memory_mib) or 'unified memory'}",
            f"{booked}, {_SHARING.get(gpu.sharing, gpu.sharing)}" if gpu.sharing else "Not booked",
            *([f"Its host caps shares by {gpu.cap_method}"] if gpu.cap_method else []),
            ", ".join(now) or "Not measured",
            gpu.uuid,
        ]
        self.facts.say("\n".join(lines))

    def _plot(self, readings: list[cuefarm.GpuReading]) -> None:
        times = [each.at.timestamp() for each in readings]
        for each in (self.load, self.memory):
            each.show_axes(bool(times))
        for plot, name, field in (
            (self.load, "%", "utilization"),
            (self.load, "°C", "temperature_c"),
            (self.memory, "used", "memory_used_mib"),
        ):
            plot.draw(name, times, np.array([getattr(each, field) for each in readings], float))
        if times and (gpu := self._cards.by_uuid.get(self._uuid)):
            self.load.frame(times[0], times[-1], 100)
            most = max(each.memory_used_mib or 0 for each in readings)
            self.memory.frame(times[0], times[-1], gpu.memory_mib or most)
