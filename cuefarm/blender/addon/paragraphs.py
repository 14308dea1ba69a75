"""Draws messages of several lines, which Blender's labels cannot do by themselves."""

from collections.abc import Iterator
from typing import Any

import blf

from .remedies import for_blender

_MARGIN_PIXELS = 72
"""What the panel, a box and an icon take of the region's width."""
_FONT = 0
_LONGEST_MESSAGE = 700


def paragraph(layout: Any, context: Any, text: str, icon: str) -> None:
    scale = context.preferences.system.ui_scale or 1
    blf.size(_FONT, context.preferences.ui_styles[0].widget.points * scale)
    if len(text := for_blender(text)) > _LONGEST_MESSAGE:  # a remedy comes last
        text = f"{text[: _LONGEST_MESSAGE // 2]} ... {text[-_LONGEST_MESSAGE // 2 :]}"
    column = layout.column(align=True)
    column.scale_y = 0.85
    for index, line in enumerate(_lines(text, context.region.width - _MARGIN_PIXELS * scale)):
        column.label(text=line, icon="BLANK1" if index else icon, translate=False)


def _lines(text: str, pixels: float) -> Iterator[str]:
    """Breaks a text at spaces, and within any word that is wider than a line, such as a path."""

    def fits(line: str) -> bool:
        return bool(blf.dimensions(_FONT, line)[0] <= pixels)

    line = ""
    for word in text.split():
        if line and fits(f"{line} {word}"):
            line = f"{line} {word}"
            continue
        if line:
            yield line
        line = word
        while len(line) > 1 and not fits(line):
            end = next(end for end in range(1, len(line)) if not fits(line[: end + 1]))
            end = line.rfind("/", 1, end) + 1 or end
            yield line[:end]
            line = line[end:]
    yield line
