"""Shows what waits for what, as a graph that runs from left to right and as a table of rules."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from PySide6.QtCore import QPoint, QPointF, QRect, Qt
from PySide6.QtGui import QPainter, QPainterPath, QPen
from PySide6.QtWidgets import QWidget

import cuefarm
from cuegui_py import theme, words
from cuegui_py.job.layers import layer_state
from cuegui_py.live.poll import Poll
from cuegui_py.verbs.jobs import DEPENDENCIES, Part
from cuegui_py.verbs.verb import Verbs
from cuegui_py.widgets.basics import RIGHT, STRETCH, column, draw_text, fill, row, split
from cuegui_py.widgets.canvas import MARGIN, Canvas
from cuegui_py.widgets.columns import Column, draw_state, draw_states, quantity
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.table import Answers

_Rule = cuefarm.DependencyInfo
_GAP_LINES = 6


class _Node(NamedTuple):
    """A box in the graph: a layer, or a whole job."""

    job_id: str
    layer: str | None
    """The layer's name, or None for a whole job."""


def how(rule: _Rule) -> str:
    when = {"all": "", "each_frame": "each frame", "any_frame": "any frame"}.get(
        rule.when, rule.when
    )
    parts = [f"{when} {rule.offset:+}" if rule.offset else when]
    if rule.on == "any":
        parts.append("any outcome")
    if rule.satisfied:
        parts.append("satisfied by hand")
    return ", ".join(filter(None, parts))


def what_waits(rule: _Rule) -> str:
    return _side(rule.layer or "the whole job", rule.frames)


def awaited(rule: _Rule) -> str:
    return _side(rule.on_job, rule.on_layer, rule.on_frames)


def _side(*parts: str | None) -> str:
    return " / ".join(filter(None, parts))


_COLUMNS: list[Column[_Rule]] = [
    quantity("Rule", lambda rule: rule.number, sample="0"),
    Column("What waits", what_waits, "0" * 14),
    Column("For", awaited, "0" * 30),
    Column("How", lambda rule: how(rule) or "all frames"),
]


class Dependencies(QWidget):
    """The open job's dependency graph, above the table of its rules."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._job = job = context.job
        self.graph = _Graph(context)
        advice = "It waits for nothing. To add a dependency, right-click a job or a layer."
        self.table = Answers("dependencies", _COLUMNS, lambda rule: rule.number, advice)
        self.verbs = Verbs(
            context,
            self.table,
            DEPENDENCIES,
            lambda: [Part(job.id or "", rule) for rule in self.table.selected_records()],
        )
        self._poll: Poll[list[_Rule]] = Poll(
            self, context.live, 3, self._show, self.table.show_nothing
        )
        rules = column(row(STRETCH, *self.verbs.buttons(), margins=(8, 3)), self.table)
        fill(self, split("graph", {self.graph: 1, rules: 1}))
        job.opened.connect(self._on_job)

    def _on_job(self) -> None:
        job_id = self._job.id
        self.graph.show_rules([])
        self.table.show_nothing()
        self._poll.ask((lambda farm: farm.job(job_id).dependencies()) if job_id else None)

    def _show(self, rules: list[_Rule]) -> None:
        self.table.show_records(rules)
        if rules != self.graph.rules:
            self.graph.show_rules(rules)


class _Graph(Canvas):
    """Draws the job's layers and what they wait for as boxes, with an arrow for each rule."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__("Dependency graph")
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAsNeeded)
        self._context, self._job = context, context.job
        self.rules: list[_Rule] = []
        self.boxes: dict[_Node, QRect] = {}
        self._names: dict[_Node, str] = {}
        self._edges: list[tuple[_Node, _Node, _Rule]] = []
        context.job.changed.connect(self.viewport().update)

    def show_rules(self, rules: list[_Rule]) -> None:
        own, self.rules = self._job.id or "", rules
        self._names = {_Node(own, name): name for name in self._job.layers}
        inner = {rule.layer for rule in rules if rule.on_job_id == own}
        firsts = [name for name in self._job.layers if name not in inner] or [*self._job.layers]
        self._edges = []
        for rule in rules:
            source = _Node(rule.on_job_id, rule.on_layer)
            self._names.setdefault(source, _side(rule.on_job, rule.on_layer))
            waiting = [rule.layer] if rule.layer else firsts
            self._edges += [(source, _Node(own, name), rule) for name in waiting]
        self._edges = [edge for edge in self._edges if edge[1] in self._names]
        self.rearrange()

    def arrange(self, width: int, height: int) -> int:
        line = self.fontMetrics().height()
        wide, high, gap = 10 * line, 2 * line + 24, _GAP_LINES * line
        rows = Counter[int]()
        self.boxes = {}
        for node, rank in _ranks(self._names, (edge[:2] for edge in self._edges)).items():
            self.boxes[node] = QRect(rank * (wide + gap), rows[rank] * (high + MARGIN), wide, high)
            rows[rank] += 1
        self.horizontalScrollBar().setRange(0, max(len(rows) * (wide + gap) - gap - width, 0))
        self.horizontalScrollBar().setPageStep(width)
        return max(rows.values(), default=0) * (high + MARGIN) - MARGIN

    def draw(self, painter: QPainter, shown: QRect) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for source, target, rule in self._edges:
            if self.boxes[source].united(self.boxes[target]).intersects(shown):
                _draw_edge(painter, self.boxes[source], self.boxes[target], rule)
        for node, box in self.boxes.items():
            if box.intersects(shown):
                self._draw_node(painter, node, box)

    def tip_at(self, point: QPoint) -> str:
        return next((self._names[n] for n, box in self.boxes.items() if box.contains(point)), "")

    def open_at(self, point: QPoint) -> None:
        for node, box in list(self.boxes.items()):
            if box.contains(point) and node.job_id != self._job.id:
                self._context.job_wanted.emit(node.job_id, None)

    def _draw_node(self, painter: QPainter, node: _Node, box: QRect) -> None:
        is_own = node.job_id == self._job.id
        style = Qt.PenStyle.SolidLine if is_own else Qt.PenStyle.DashLine
        painter.setPen(QPen(theme.colour("faint"), 1, style))
        painter.setBrush(theme.colour("raised" if is_own else "base"))
        painter.drawRoundedRect(box, 5, 5)
        line = QRect(box.left() + 9, box.top() + 6, box.width() - 18, self.fontMetrics().height())
        draw_text(painter, line, self._names[node], "text")
        line.translate(0, line.height() + 1)
        if known := self._progress_of(node):
            draw_state(painter, line, known[0])
            draw_states(painter, QRect(line.left(), line.bottom() + 4, line.width(), 4), known[1])
        else:
            draw_text(painter, line, "finished earlier", "quiet")

    def _progress_of(self, node: _Node) -> tuple[str, Mapping[str, int]] | None:
        if node.job_id == self._job.id and (layer := self._job.layers.get(node.layer or "")):
            return layer_state(layer), self._context.job.counts(layer)
        job = self._context.live.jobs.get(node.job_id)
        return (words.job_state(job), words.job_counts(job)) if job else None


def _ranks(nodes: Iterable[_Node], edges: Iterable[tuple[_Node, _Node]]) -> dict[_Node, int]:
    """Returns each node's column, after all that it waits for. A cycle's first layer goes first."""
    ranks = dict.fromkeys(nodes, 0)
    later, unmet = defaultdict(list), dict.fromkeys(ranks, 0)
    for source, target in dict.fromkeys(edges):
        if source != target:
            later[source].append(target)
            unmet[target] += 1
    ready = [node for node in unmet if not unmet[node]]
    while unmet:
        node = ready.pop() if ready else next(iter(unmet))
        del unmet[node]
        for target in filter(unmet.__contains__, later[node]):
            ranks[target] = max(ranks[target], ranks[node] + 1)
            unmet[target] -= 1
            if not unmet[target]:
                ready.append(target)
    return ranks


def _draw_edge(painter: QPainter, source: QRect, target: QRect, rule: _Rule) -> None:
    start = QPointF(source.right() + 1, source.center().y())
    end = QPointF(target.left() - 1, target.center().y())
    line = painter.fontMetrics().height()
    pull, path = QPointF(3 * line, 0), QPainterPath(start)
    turn = QPointF(max(end.x() - _GAP_LINES * line, start.x()), start.y())  # after the last box
    path.lineTo(turn)
    path.cubicTo(turn + pull, end - pull, end)
    style = Qt.PenStyle.DotLine if rule.satisfied else Qt.PenStyle.SolidLine
    painter.strokePath(path, QPen(theme.colour("quiet"), 1.2, style))
    painter.setPen(QPen(theme.colour("quiet"), 1.2))
    painter.drawPolyline([end - QPointF(6, 4), end, end - QPointF(6, -4)])
    label = QRect(0, 0, _GAP_LINES * line - 12, line)
    label.moveBottomRight(end.toPoint() - QPoint(8, 4))
    draw_text(painter, label, how(rule), align=RIGHT)
