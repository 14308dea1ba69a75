"""The job that is open, with its layers and frames, kept up to date from its own stream."""

from PySide6.QtCore import QObject, Signal

import cuefarm
from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.frames import Frames
from cuegui_py.live.threads import Stream


class LiveJob(QObject):
    opened = Signal()
    """It is another job now, or none."""
    changed = Signal()
    states_changed = Signal()
    frame_chosen = Signal()

    def __init__(self, live: LiveFarm) -> None:
        super().__init__(live)
        self._live = live
        self._stream: Stream[cuefarm.JobChanges] | None = None
        self._wanted: tuple[str, int] | None = None
        self.id: str | None = None
        self.info: cuefarm.JobInfo | None = None
        self.layers: dict[str, cuefarm.LayerInfo] = {}
        self.frames = Frames((), ())
        self.chosen: int | None = None
        """The frame whose log, attempts and picture are shown."""
        self.trouble = ""
        live.ticked.connect(self._tick)

    def open(self, job_id: str | None, frame: tuple[str, int] | None = None) -> None:
        self._wanted = frame
        if job_id != self.id:
            if self._stream:
                self._stream.stop()
            self.id, self.info, self.chosen, self.trouble = job_id, None, None, ""
            self._stream, self.frames = None, Frames((), ())
            self.layers.clear()
            self.opened.emit()
            self.frame_chosen.emit()
        elif frame and self.info:
            self._choose_wanted()

    def choose(self, index: int) -> None:
        if index != self.chosen:
            self.chosen = index
            self.frame_chosen.emit()

    def _tick(self) -> None:
        # Started here, so that holding an arrow key down does not start a stream for each row.
        if not self._stream and (job_id := self.id) and (farm := self._live.farm):
            self._stream = Stream(lambda: farm.job(job_id).watch(reconnect=False))
        items = self._stream.take() if self._stream else []
        moved = False
        for item in items:
            if isinstance(item, cuefarm.Error):
                self.trouble = str(item)
                continue
            first, self.info, self.trouble = self.info is None, item.job, ""
            self.layers |= {layer.name: layer for layer in item.layers}
            moved |= bool(item.states)
            if first:
                self.frames = Frames(list(self.layers), item.states)
                self.opened.emit()
                self._choose_wanted()
            else:
                self.frames.update(item.states, item.frames)
        if moved:
            self.states_changed.emit()
        if items:
            self.changed.emit()

    def _choose_wanted(self) -> None:
        if self._wanted and self._wanted[0] in self.layers:
            self.choose(int(self.frames.find(self._wanted[0], [self._wanted[1]])[0]))
        else:
            self.choose(self.frames.most_telling())
