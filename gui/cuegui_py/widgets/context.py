"""What every view is given: the farm, and ways to send the wrangler elsewhere or tell them."""

from PySide6.QtCore import QObject, Signal

from cuegui_py.live.farm import LiveFarm
from cuegui_py.live.job import LiveJob


class ViewContext(QObject):
    job_wanted = Signal(str, object)
    """Its id, and a layer's name with a frame's number, or None."""
    host_wanted = Signal(str)
    card_wanted = Signal(str)
    said = Signal(str)
    refused = Signal(str)
    restyled = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.live = LiveFarm(self)
        self.job = LiveJob(self.live)
