"""Shows the cards as tiles, in a block for each host."""

import bisect
from collections.abc import Callable, Iterator
from typing import NamedTuple

from PySide6.QtCore import QPoint, QRect, QSize, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QPainter, QRegion

import cuefarm
from cuegui_py import theme, words
from cuegui_py.pages.hosts import host_state
from cuegui_py.pages.tiles import draw_tile, tenants, tile_size
from cuegui_py.widgets.basics import draw_text
from cuegui_py.widgets.canvas import Canvas
from cuegui_py.widgets.context import ViewContext

_GAP = 3
_HOST_GAP = 14


class _Block(NamedTuple):
    """Where one host's tiles are, and how many go across."""

    left: int
    top: int
    width: int
    across: int
    host: str
    uuids: list[str]


class CardMap(Canvas):
    """Lays out and draws the cards' tiles, and keeps which are selected."""

    selected = Signal()

    def __init__(self, context: ViewContext, advice: Callable[[], str]) -> None:
        super().__init__("GPU map")
        self._context, self._cards, self._advice = context, context.live.cards, advice
        self.listed: dict[str, list[str]] = {}
        """The UUIDs of the cards to show, by host."""
        self.detailed = True
        self.chosen: set[str] = set()
        self.current: str | None = None
        self._anchor: str | None = None
        self._tile = QSize()
        self._heading = 0
        self._blocks: list[_Block] = []
        self._tallest = 0

    def advice(self) -> str:
        return "" if self.listed else self._advice()

    def show_cards(self, listed: dict[str, list[str]], detailed: bool) -> None:
        if (listed, detailed) != (self.listed, self.detailed):
            self.listed, self.detailed = listed, detailed
            if self.chosen:  # a verb must not hit what cannot be seen
                self.chosen &= set(self._in_order())
            self.rearrange()

    def selected_cards(self) -> list[cuefarm.GpuInfo]:
        return list(filter(None, map(self._cards.by_uuid.get, sorted(self.chosen))))

    def select(self, uuid: str, extends: bool = False, toggles: bool = False) -> None:
        order = self._in_order() if extends else []
        if not toggles:
            self.chosen = set()
        if self._anchor in order:
            first, last = sorted((order.index(self._anchor), order.index(uuid)))
            self.chosen.update(order[first : last + 1])
        else:
            self.chosen ^= {uuid}
            self._anchor = uuid
        self.current = uuid if uuid in self.chosen else min(self.chosen, default=uuid)
        self.viewport().update()
        self.selected.emit()

    def rect_of(self, uuid: str) -> QRect | None:
        found = (block for block in self._blocks if uuid in block.uuids)
        return next((dict(self._tiles(block))[uuid] for block in found), None)

    def repaint_changed(self, uuids: set[str], hosts: set[str]) -> None:
        region = QRegion()
        for block in self._blocks_in(self.shown()):
            if block.host in hosts:
                region += self._title(block)
            if not uuids.isdisjoint(block.uuids):
                for uuid, rect in self._tiles(block):
                    if uuid in uuids:
                        region += rect
        self.viewport().update(region.translated(-self.origin()))

    def arrange(self, width: int, height: int) -> int:
        self._tile = tile_size(self.fontMetrics(), detailed=self.detailed)
        if self.detailed and (
            fours := (width + _HOST_GAP) // (4 * (self._tile.width() + _GAP) + _HOST_GAP)
        ):
            # Wider, so that hosts of two, four and eight cards fill their rows.
            widest = (width + _HOST_GAP) // (2 * fours) - _HOST_GAP
            self._tile.setWidth(max((widest - _GAP) // 2, self._tile.width()))
        self._heading = self.fontMetrics().height() + 4
        step_x, step_y = self._tile.width() + _GAP, self._tile.height() + _GAP
        across, least = max((width + _GAP) // step_x, 1), 7 * self._heading
        self._blocks, self._tallest = [], 0
        left = top = bottom = 0
        for host, uuids in self.listed.items():
            wide = max(min(len(uuids), across) * step_x - _GAP, least)
            high = self._heading - (-len(uuids) // across) * step_y
            if left and left + wide > width:
                left, top = 0, bottom + _HOST_GAP // 3
            self._blocks.append(_Block(left, top, wide, across, host, uuids))
            left, bottom = left + wide + _HOST_GAP, max(bottom, top + high)
            self._tallest = max(self._tallest, high)
        return bottom

    def draw(self, painter: QPainter, shown: QRect) -> None:
        for block in self._blocks_in(shown):
            if self.is_due(title := self._title(block)):
                self._draw_title(painter, title, block)
            for uuid, rect in self._tiles(block):
                if uuid in self._cards.by_uuid and self.is_due(rect):
                    draw_tile(painter, rect, self._cards, uuid, uuid in self.chosen)

    def tip_at(self, point: QPoint) -> str:
        if not (gpu := self._cards.by_uuid.get(self._card_at(point) or "")):
            return ""
        load = self._cards.figures(gpu.uuid).utilization
        use = f"{gpu.share_booked:.0%} booked"
        if load is not None:
            use += f", {load}% used"
        lines = [f"GPU {gpu.index} of {gpu.host}: {gpu.model}", use, tenants(gpu)]
        return "\n".join(filter(None, [*lines, self._cards.explain(gpu.uuid)]))

    def press(self, point: QPoint, *, extends: bool, toggles: bool, keeps: bool) -> None:
        if (uuid := self._card_at(point)) and not (keeps and uuid in self.chosen):
            self.select(uuid, extends, toggles)

    def open_at(self, point: QPoint) -> None:
        if uuid := self._card_at(point):
            self._open(uuid)
        for block in self._blocks_in(QRect(point, point)):
            if self._title(block).contains(point):
                self._context.host_wanted.emit(block.host)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, order = Qt.Key(event.key()), self._in_order()
        if event.matches(QKeySequence.StandardKey.SelectAll):
            self.chosen = set(order)
            self.viewport().update()
            self.selected.emit()
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.current:
            self._open(self.current)
        elif order and key in (Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Up, Qt.Key.Key_Down):
            uuid = self._beside(self.current, key, order) if self.current in order else order[0]
            self.select(uuid, bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier))
            self.reveal(self.rect_of(uuid) or QRect())
        else:
            super().keyPressEvent(event)

    def _beside(self, uuid: str, key: Qt.Key, order: list[str]) -> str:
        """Returns the card that an arrow key leads to from this one."""
        step = -1 if key in (Qt.Key.Key_Left, Qt.Key.Key_Up) else 1
        if key in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            return order[min(max(order.index(uuid) + step, 0), len(order) - 1)]
        here = self.rect_of(uuid) or QRect()
        near = self._blocks_in(here.adjusted(0, -2 * self._tallest, 0, 2 * self._tallest))
        beyond = (
            ((rect.top() - here.top()) * step, abs(rect.left() - here.left()), other)
            for block in near
            for other, rect in self._tiles(block)
        )
        return min((each for each in beyond if each[0] > 0), default=(0, 0, uuid))[2]

    def _open(self, uuid: str) -> None:
        if gpu := self._cards.by_uuid.get(uuid):
            for frame in (*gpu.intruders, *gpu.frames)[:1]:
                self._context.job_wanted.emit(frame.job_id, (frame.layer, frame.frame))

    def _in_order(self) -> list[str]:
        return [uuid for uuids in self.listed.values() for uuid in uuids]

    def _blocks_in(self, rect: QRect) -> list[_Block]:
        first, last = (
            bisect.bisect(self._blocks, y, key=lambda block: block.top)
            for y in (rect.top() - self._tallest, rect.bottom())
        )
        return self._blocks[first:last]

    def _title(self, block: _Block) -> QRect:
        return QRect(block.left, block.top, block.width, self._heading)

    def _tiles(self, block: _Block) -> Iterator[tuple[str, QRect]]:
        width, height = self._tile.width(), self._tile.height()
        for place, uuid in enumerate(block.uuids):
            line, column = divmod(place, block.across)
            top = block.top + self._heading + line * (height + _GAP)
            yield uuid, QRect(block.left + column * (width + _GAP), top, width, height)

    def _card_at(self, point: QPoint) -> str | None:
        tiles = (
            tile for block in self._blocks_in(QRect(point, point)) for tile in self._tiles(block)
        )
        return next((uuid for uuid, rect in tiles if rect.contains(point)), None)

    def _draw_title(self, painter: QPainter, rect: QRect, block: _Block) -> None:
        host, gpu = (
            self._context.live.hosts.get(block.host),
            self._cards.by_uuid.get(block.uuids[0]),
        )
        state = host_state(host) if host else "up"
        draw_text(painter, rect, block.host, "text" if self.detailed else "quiet")
        rest = rect.adjusted(painter.fontMetrics().horizontalAdvance(block.host) + 8, 0, 0, 0)
        if state != "up":
            draw_text(painter, rest, state, theme.tone_of(state))
        elif self.detailed and gpu:
            draw_text(painter, rest, f"{gpu.model}  {words.size(gpu.memory_mib)}", "quiet")
