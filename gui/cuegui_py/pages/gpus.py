"""Shows the GPU map, beside the card that is chosen on it."""

from collections import Counter

from PySide6.QtCore import QRect, QTimer
from PySide6.QtGui import QPainter, QShowEvent
from PySide6.QtWidgets import QCheckBox, QWidget

from cuegui_py import theme, words
from cuegui_py.live.cards import TROUBLES
from cuegui_py.live.clock import every
from cuegui_py.live.farm import Touched
from cuegui_py.pages.card_map import CardMap
from cuegui_py.pages.card_panel import CardPanel
from cuegui_py.pages.tiles import draw_gauge
from cuegui_py.verbs.machines import CARDS
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import STRETCH, Label, choice, column, fill, row, search_box, split
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.legend import Legend

_REVIEW_MS = 1000
_PAINTING_MS = 15
"""The pause between filtering 16,000 cards and drawing the result, in which input is answered."""
_SEARCH_MS = 5000


class GpusPage(QWidget):
    """The page of the GPU map, with its filters and the chosen card's panel."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._live, self._cards = context.live, context.live.cards
        self._arrangement = -1
        self._by_host: dict[str, list[str]] = {}
        self._listed = self._by_host
        self.map, self.panel = CardMap(context, self._advice), CardPanel(context)
        self.search = search_box("Host, model or job", self._filter, self)
        self.sizes = choice(["Detailed", "Compact"], self._filter, "tile size")
        self.troubled = QCheckBox("Only trouble")
        self.summary = Label(tone="quiet")
        self.verbs = Verbs(context, self.map, CARDS, self.map.selected_cards)
        tools = row(self.search, self.sizes, self.troubled, STRETCH, *self.verbs.buttons())
        legend = Legend(["booked", "compute used", "memory used"], _swatch)
        left = column(tools, self.map, row(self.summary, STRETCH, legend, margins=(10, 4)))
        fill(self, split("map and card", {left: 7, self.panel: 3}, across=True))
        self.panel.grab()  # a plot's first painting is slow, and is better done now than on a click
        self.panel.hide()
        self.troubled.toggled.connect(self._filter)
        self.map.selected.connect(self._on_selection)
        context.live.changed.connect(self._on_changes)
        every(_REVIEW_MS, self, self._review)
        every(_SEARCH_MS, self, self._search_again)

    def show_card(self, uuid: str) -> None:
        self.search.clear()
        self.troubled.setChecked(False)
        self._filter()
        self._show_listed()
        if self.map.rect_of(uuid):
            self.map.select(uuid)

    def showEvent(self, event: QShowEvent) -> None:
        self._review()

    def _advice(self) -> str:
        if not self._live.heard_at:
            return "Waiting for the farm…"
        if not self._cards.by_uuid:
            return "No host has a GPU. If one should, run `cuefarm doctor` there."
        if self.troubled.isChecked() and not self._cards.troubles:
            return "No card is in trouble."
        return "No card matches. Clear the search."

    def _on_changes(self, touched: Touched) -> None:
        if self.map.current not in self._cards.by_uuid:
            self.panel.hide()
        if self.isVisible() and touched.everything:
            self._review()
            self.map.viewport().update()
        elif self.isVisible():
            self.map.repaint_changed(touched.cards, touched.hosts)

    def _review(self) -> None:
        if not self.isVisible():
            return
        cards = self._cards
        if self._arrangement != cards.arrangement or self.troubled.isChecked():
            self._filter()
        counts = Counter(cards.troubles.values())
        troubles = [f"{counts[trouble]:,} {trouble}" for trouble in TROUBLES if counts[trouble]]
        self.summary.say(", ".join([words.counted(len(cards.by_uuid), "card"), *troubles]))

    def _search_again(self) -> None:
        """Repeats the search, since jobs come and go on the cards."""
        if self.isVisible() and self.search.text():
            self._filter()

    def _filter(self) -> None:
        cards, search = self._cards, self.search.text().strip()
        if self._arrangement != cards.arrangement:
            self._arrangement = cards.arrangement
            self._by_host = {
                host: sorted(uuids, key=lambda uuid: cards.by_uuid[uuid].index)
                for host, uuids in sorted(cards.by_host.items(), key=lambda x: words.natural(x[0]))
                if uuids
            }
        listed = self._by_host
        if self.troubled.isChecked():
            kept = ((h, [u for u in uuids if u in cards.troubles]) for h, uuids in listed.items())
            listed = {host: uuids for host, uuids in kept if uuids}
        if search:
            listed = {host: uuids for host, uuids in listed.items() if self._matches(search, uuids)}
        self._listed = listed
        QTimer.singleShot(_PAINTING_MS, self, self._show_listed)

    def _show_listed(self) -> None:
        self.map.show_cards(self._listed, not self.sizes.currentIndex())

    def _matches(self, search: str, uuids: list[str]) -> bool:
        """Returns whether the search matches a host's cards, which are shown or hidden together."""
        texts: list[str] = []
        for gpu in map(self._cards.by_uuid.__getitem__, uuids):
            texts += gpu.host, gpu.model
            for frame in gpu.frames:
                texts.append(frame.job)
        return words.matches(search, *set(texts))

    def _on_selection(self) -> None:
        if gpu := self._cards.by_uuid.get(self.map.current or ""):
            self.panel.show_card(gpu)
            if self.panel.isHidden():
                self.panel.show()
                # The map is narrower now, and its tiles move once it has been laid out.
                QTimer.singleShot(0, self, self._reveal)
            else:
                self._reveal()

    def _reveal(self) -> None:
        self.map.reveal(self.map.rect_of(self.map.current or "") or self.map.shown())


def _swatch(painter: QPainter, rect: QRect, name: str) -> None:
    tone: theme.Tone = "later" if name.startswith("memory") else "busy"
    draw_gauge(painter, rect.adjusted(0, 2, 0, -2), 1, 0 if name == "booked" else 1, tone)
