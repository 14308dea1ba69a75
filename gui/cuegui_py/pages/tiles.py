"""Draws a card on the map. An outline is what is booked, and a fill what is used."""

import functools
from dataclasses import replace

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPen, QPixmap

import cuefarm
from cuegui_py import theme, words
from cuegui_py.live.cards import HOT_C, Cards
from cuegui_py.widgets.basics import RIGHT, draw_text
from cuegui_py.widgets.columns import draw_state

_PADDING = 6
_SMALL = 24
_STEPS = 10
_EMPTY = {None: "free", "hot": "free", "locked": "not bookable"}
"""What a card without tenants says, by its trouble."""


def tile_size(metrics: QFontMetrics, *, detailed: bool) -> QSize:
    if not detailed:
        return QSize(_SMALL, _SMALL)
    return QSize(
        metrics.horizontalAdvance("0") * 17 + 2 * _PADDING, 4 * metrics.height() + 2 * _PADDING
    )


def tenants(gpu: cuefarm.GpuInfo) -> str:
    jobs = list(dict.fromkeys(frame.job for frame in gpu.frames))
    if len(gpu.frames) > 1:
        return f"{len(gpu.frames)}x {', '.join(jobs)}"
    return jobs[0] if jobs else ""


def draw_tile(painter: QPainter, rect: QRect, cards: Cards, uuid: str, selected: bool) -> None:
    trouble = cards.troubles.get(uuid)
    if rect.width() > _SMALL:
        _draw_ground(painter, rect, trouble, selected)
        _draw_details(painter, rect, cards, uuid)
        return
    gpu, figures = cards.by_uuid[uuid], cards.figures(uuid)
    shares = (
        gpu.share_booked,
        (figures.utilization or 0) / 100,
        *_memory_shares(gpu, figures.memory_used_mib),
    )
    steps = () if trouble else tuple(round(share * _STEPS) for share in shares)
    ratio = painter.device().devicePixelRatioF()
    painter.drawPixmap(rect.topLeft(), _small_tile(steps, trouble, selected, theme.name, ratio))


def draw_gauge(
    painter: QPainter, rect: QRect, booked: float, used: float, tone: theme.Tone
) -> None:
    left, top, width, height = rect.left(), rect.top(), rect.width(), rect.height()
    painter.fillRect(rect, theme.colour("base"))
    if booked:
        painter.setPen(theme.colour(tone, 0.75))
        painter.drawRect(left, top, max(round(width * min(booked, 1)) - 1, 1), height - 1)
    painter.fillRect(left, top, round(width * min(used, 1)), height, theme.colour(tone))


def _draw_ground(painter: QPainter, rect: QRect, trouble: str | None, selected: bool) -> None:
    painter.fillRect(rect, theme.colour("selected" if selected else "raised"))
    if trouble:
        painter.fillRect(rect, theme.colour(theme.tone_of(trouble), 0.16))
    if selected or trouble:
        tone = "text" if selected or not trouble else theme.tone_of(trouble)
        painter.setPen(QPen(theme.colour(tone), 2, j=Qt.PenJoinStyle.MiterJoin))
        painter.drawRect(rect.adjusted(1, 1, -1, -1))


@functools.lru_cache(maxsize=4096)
def _small_tile(
    steps: tuple[int, ...], trouble: str | None, selected: bool, theme_name: str, ratio: float
) -> QPixmap:
    """Returns a compact tile from a cache, since a screen shows 2,000 and few are different."""
    tile = QPixmap(round(_SMALL * ratio), round(_SMALL * ratio))
    tile.setDevicePixelRatio(ratio)
    with QPainter(tile) as painter:
        _draw_ground(painter, QRect(0, 0, _SMALL, _SMALL), trouble, selected)
        if trouble:
            painter.drawPixmap(5, 5, theme.sign(trouble, 14, ratio))
        else:
            booked, used, memory_booked, memory_used = (step / _STEPS for step in steps)
            draw_gauge(painter, QRect(2, 3, _SMALL - 4, 10), booked, used, "busy")
            draw_gauge(painter, QRect(2, 15, _SMALL - 4, 6), memory_booked, memory_used, "later")
    return tile


def _draw_details(painter: QPainter, rect: QRect, cards: Cards, uuid: str) -> None:
    gpu, figures, trouble = cards.by_uuid[uuid], cards.figures(uuid), cards.troubles.get(uuid)
    if trouble == "offline":  # its last reading says nothing of now
        figures = replace(figures, utilization=None, memory_used_mib=None)
    metrics = painter.fontMetrics()
    line = rect.adjusted(_PADDING, _PADDING, -_PADDING, 0)
    line.setHeight(metrics.height())
    draw_text(painter, line, f"{gpu.index} MIG" if gpu.mig else str(gpu.index), "text")
    heat, rest = figures.temperature_c, line.adjusted(metrics.horizontalAdvance("00 "), 0, 0, 0)
    if trouble and trouble != "hot":
        indent = metrics.horizontalAdvance("MIG") if gpu.mig else 0
        draw_state(painter, rest.adjusted(indent, 0, 0, 0), trouble)
    elif heat is not None and heat >= HOT_C:
        draw_text(painter, rest, f"hot {heat}°C", "warn", RIGHT)
    elif heat is not None:
        draw_text(painter, rest, f"{heat}°C", "quiet", RIGHT)
    load, used = figures.utilization, figures.memory_used_mib
    gauges: list[tuple[float, float, theme.Tone, str]] = [
        (gpu.share_booked, (load or 0) / 100, "busy", "" if load is None else f"{load}%"),
        (*_memory_shares(gpu, used), "later", words.size(used or None)),
    ]
    for booked, share, tone, text in gauges:
        line.translate(0, line.height())
        width = line.width() - metrics.horizontalAdvance("00.0G") - 4
        draw_gauge(
            painter, QRect(line.left(), line.center().y() - 3, width, 8), booked, share, tone
        )
        draw_text(painter, line, text, "text", RIGHT)
    line.translate(0, line.height())
    draw_text(painter, line, tenants(gpu) or _EMPTY.get(trouble, ""), "quiet")


def _memory_shares(gpu: cuefarm.GpuInfo, used_mib: int | None) -> tuple[float, float]:
    total = gpu.memory_mib
    return (gpu.memory_booked_mib / total, (used_mib or 0) / total) if total else (0, 0)
