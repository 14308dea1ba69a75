"""What every view is given: the farm, and ways to send the wrangler elsewhere or tell them."""

from PySide6.QtCore import QObject, Signal

from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.job import LiveJob


class ViewContext(QObject):
    """The live farm and open job that views share, and their signals to the window."""

    job_wanted = Signal(str, object)
    """Asks to show a job, by its id, and a `Place` in it or None."""
    pictures_wanted = Signal(str, object)
    """The same, on the job's contact sheet."""
    forecast_wanted = Signal(str, object)
    """Asks to show a job's forecast, and a what-if with a priority as text, or None."""
    host_wanted = Signal(str)
    card_wanted = Signal(str)
    said = Signal(str)
    undoable = Signal(object)
    """Emitted after `said`, with a function that undoes what was just reported."""
    refused = Signal(str)
    restyled = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.live = LiveFarm(self)
        self.job = LiveJob(self.live)
