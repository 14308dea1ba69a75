"""The job that is open, with its layers and frames, kept up to date from its own stream."""

from collections.abc import Iterator

from PySide6.QtCore import QObject, Signal

import cuefarm
from cuegui_py import words
from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.frames import Frames
from cuegui_py.live.threads import Stream

Place = tuple[str, int] | tuple[str, int, int]
"""A frame's layer and number, and perhaps the number of one of its attempts."""
_Item = tuple[cuefarm.JobChanges, Frames | None]


class LiveJob(QObject):
    """The GUI's copy of the open job, and which of its frames is chosen."""

    opened = Signal()
    """Emitted when another job or none is opened, and again when its frames have arrived."""
    changed = Signal()
    states_changed = Signal()
    frame_chosen = Signal()

    def __init__(self, live: LiveFarm) -> None:
        super().__init__(live)
        self._live = live
        self._stream: Stream[_Item] | None = None
        self._wanted: Place | None = None
        self.id: str | None = None
        self.info: cuefarm.JobInfo | None = None
        self.layers: dict[str, cuefarm.LayerInfo] = {}
        self.frames = Frames((), ())
        self.chosen: int | None = None
        """The index of the frame whose log, attempts and picture are shown."""
        self.attempt: int | None = None
        """The attempt that the chosen frame was asked for by, if any."""
        self.trouble = ""
        live.ticked.connect(self._tick)

    def open(self, job_id: str | None, frame: Place | None = None) -> None:
        """Opens a job, or none, and chooses the frame with this layer and number if given."""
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

    def choose(self, index: int, attempt: int | None = None) -> None:
        if index != self.chosen or attempt:
            self.chosen, self.attempt = index, attempt
            self.frame_chosen.emit()

    def counts(self, layer: cuefarm.LayerInfo) -> dict[str, int]:
        """Returns how many of a layer's frames are shown in each state."""
        has_parked = self.info and self.info.frames_parked
        return words.parked_apart(
            layer.frames, self.frames.parked_in(layer.name) if has_parked else 0
        )

    def _tick(self) -> None:
        # Started here, so that holding an arrow key down does not start a stream for each row.
        if not self._stream and (job_id := self.id) and (farm := self._live.farm):
            self._stream = Stream(lambda: _changes(farm, job_id))
        heard = moved = False
        for item in self._stream.take() if self._stream else ():
            heard = True
            if isinstance(item, cuefarm.Error):
                self.trouble = str(item)
                continue
            changes, frames = item
            first, self.info, self.trouble = self.info is None, changes.job, ""
            self.layers |= {layer.name: layer for layer in changes.layers}
            moved |= bool(changes.states)
            if frames:  # a snapshot, which comes again after an edit of a layer's frames
                if not first and self.chosen is not None:
                    self._wanted, self.chosen = self.frames[self.chosen][:2], None
                self.frames = frames
                self.opened.emit()
                self._choose_wanted()
            else:
                moved |= self.frames.update(changes.states, changes.frames)
        if moved:
            self.states_changed.emit()
        if heard:
            self.changed.emit()

    def _choose_wanted(self) -> None:
        if self._wanted and self._wanted[0] in self.layers:
            layer, number, *attempt = self._wanted
            self.choose(int(self.frames.find(layer, [number])[0]), *attempt)
        else:
            self.choose(self.frames.most_telling())


def _changes(farm: cuefarm.Farm, job_id: str) -> Iterator[_Item]:
    """Yields the job's changes, and with a snapshot its arrays, so made off the UI thread."""
    for changes in farm.job(job_id).watch(reconnect=False):
        names = [layer.name for layer in changes.layers]
        yield changes, Frames(names, changes.states, changes.tasks) if changes.snapshot else None
