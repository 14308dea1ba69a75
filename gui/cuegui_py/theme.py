"""Colours, fonts, and the sign that goes with each state, so that colour never stands alone."""

import functools
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QPainter, QPalette, QPen, QPixmap
from PySide6.QtWidgets import QApplication

Tone = Literal[
    "window", "base", "raised", "line", "selected", "text", "quiet", "faint",
    "good", "busy", "warn", "bad", "later", "cold",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class _Colours:
    """One theme's colour for each tone."""

    window: str
    base: str
    raised: str
    line: str
    selected: str
    text: str
    quiet: str
    faint: str
    good: str
    busy: str
    warn: str
    bad: str
    later: str
    cold: str


THEMES = {
    "Dark": _Colours(
        *("#16191e", "#1c2027", "#262b34", "#303641", "#283c58", "#dde2ea", "#939caa", "#434b59"),
        *("#55b685", "#5aa2f0", "#e3ae4f", "#f0716c", "#8b7cc4", "#7fd3de"),
    ),
    "Light": _Colours(
        *("#eff1f4", "#ffffff", "#e8ebf0", "#d3d8e0", "#d3e4fb", "#1d232c", "#5b6675", "#bcc4d0"),
        *("#20864f", "#1f6fd0", "#9c6400", "#cc2f2a", "#7e6bc4", "#0e8296"),
    ),
}

_STATES: dict[tuple[Tone, str], tuple[str, ...]] = {
    ("good", "tick"): ("succeeded", "up", "ok"),
    ("busy", "play"): ("running",),
    ("cold", "flake"): ("parked",),
    ("quiet", "ring"): ("waiting", "queued"),
    ("later", "dots"): ("depend", "starting"),
    ("warn", "pause"): ("paused", "locked", "draining", "reclaimed", "recalled"),
    ("warn", "bang"): (
        "held",
        "silent",
        "idle",
        "hot",
        "lost",
        "refused",
        "evicted",
        "slow",
        "waste",
    ),
    ("bad", "bang"): ("wrong frame", "quarantined", "late", "stuck", "failing", "bad pictures"),
    ("bad", "cross"): ("dead", "failed", "down", "missing"),
    ("quiet", "cross"): ("killed", "stopped", "offline", "stopping"),
    ("quiet", "dash"): ("eaten",),
    ("warn", "dash"): ("part eaten",),
}
_SIGNS = {state: sign for sign, states in _STATES.items() for state in states}
_STROKES: dict[str, list[list[tuple[float, float]]]] = {
    "tick": [[(2, 5.3), (4.2, 7.5), (8.2, 2.8)]],
    "cross": [[(2.4, 2.4), (7.6, 7.6)], [(7.6, 2.4), (2.4, 7.6)]],
    "pause": [[(3.4, 2.2), (3.4, 7.8)], [(6.6, 2.2), (6.6, 7.8)]],
    "bang": [[(5, 1.6), (5, 5.6)], [(5, 8.3), (5, 8.4)]],
    "dots": [[(x, 5), (x + 0.1, 5)] for x in (1.8, 5, 8.2)],
    "flake": [[(5, 1.4), (5, 8.6)], [(1.9, 3.2), (8.1, 6.8)], [(1.9, 6.8), (8.1, 3.2)]],
    "dash": [[(2.2, 5), (7.8, 5)]],
    "play": [[(3, 2.2), (8, 5), (3, 7.8), (3, 2.2)], [(4, 4), (5.5, 5), (4, 6)]],
}
_STYLE = """
QToolTip {{ color: {text}; background: {raised}; border: 1px solid {line}; padding: 4px; }}
QTableView, QPlainTextEdit {{ border: none; }}
QHeaderView {{ background: {base}; }}
QHeaderView::section {{
    color: {quiet}; background: {base}; border: none; border-bottom: 1px solid {line};
    padding: 5px 8px;
}}
QTabWidget::pane {{ border: none; border-top: 1px solid {line}; }}
QTabBar::tab {{
    color: {quiet}; padding: 7px 11px; border: none; border-bottom: 2px solid transparent;
}}
QTabBar::tab:selected {{ color: {text}; border-bottom-color: {busy}; }}
QTabBar::tab:hover {{ color: {text}; }}
QTabBar#pages::tab {{ padding: 10px 16px; font-weight: 600; }}
QPushButton, QToolButton {{
    background: {raised}; border: 1px solid {line}; border-radius: 4px; padding: 4px 11px;
}}
QToolButton::menu-indicator {{ image: none; }}
QPushButton:hover, QToolButton:hover {{ border-color: {quiet}; }}
QPushButton:focus, QLineEdit:focus {{ border-color: {busy}; }}
QPushButton:default, QPushButton#submit {{ background: {selected}; border-color: {busy}; }}
QPushButton[harmful="true"], QToolButton[harmful="true"] {{ color: {bad}; border-color: {bad}; }}
QToolButton#undo {{ padding: 0 11px; border-color: {busy}; }}
QPushButton:disabled, QToolButton:disabled {{
    color: {faint}; background: transparent; border-color: {line};
}}
QLineEdit {{ background: {base}; border: 1px solid {line}; border-radius: 4px; padding: 4px 6px; }}
QLineEdit[empty="true"] {{ font-style: italic; }}
QLineEdit[wrong="true"] {{ border-color: {bad}; }}
QComboBox {{
    background: {raised}; border: 1px solid {line}; border-radius: 4px; padding: 4px 6px 4px 8px;
}}
QComboBox:focus, QComboBox:hover {{ border-color: {busy}; }}
QComboBox::drop-down {{ border: none; width: 18px; }}
QCheckBox::indicator {{
    width: 10px; height: 10px; border: 2px solid {quiet}; border-radius: 3px; background: {base};
}}
QCheckBox::indicator:checked {{ background: {busy}; border-color: {busy}; image: url("{tick}"); }}
QMenu {{ background: {raised}; border: 1px solid {line}; padding: 4px; }}
QMenu::item {{ padding: 5px 18px; }}
QMenu::item:selected {{ background: {selected}; }}
QMenu::item:disabled {{ color: {faint}; }}
QLabel[rank="heading"] {{ font-weight: 600; }}
QLabel[rank="title"] {{ font-weight: 600; font-size: 13pt; }}
QLabel[rank="figure"] {{ font-weight: 600; font-size: 17pt; }}
QSplitter::handle {{ background: {line}; }}
QScrollBar {{ background: {base}; }}
QScrollBar:vertical {{ width: 11px; }}
QScrollBar:horizontal {{ height: 11px; }}
QScrollBar::handle {{
    background: {faint}; border-radius: 3px; margin: 2px; min-height: 28px; min-width: 7px;
}}
QScrollBar::handle:horizontal {{ min-height: 7px; min-width: 28px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QLabel[tone="quiet"] {{ color: {quiet}; }}
QLabel[tone="busy"] {{ color: {busy}; }}
QLabel[tone="later"] {{ color: {later}; }}
QLabel[tone="good"] {{ color: {good}; }}
QLabel[tone="warn"] {{ color: {warn}; }}
QLabel[tone="bad"] {{ color: {bad}; }}
QLabel[tone="cold"] {{ color: {cold}; }}
QFrame#header {{ background: {raised}; }}
QPushButton#badge {{ color: {bad}; border-color: {bad}; font-weight: 600; }}
QFrame#alert {{ background: {base}; border-radius: 4px; }}
QFrame#banner {{ background: {raised}; border-left: 4px solid {bad}; }}
"""

name = "Dark"


def apply(theme: str) -> None:
    global name
    name = theme
    colour.cache_clear()
    sign.cache_clear()
    role = QPalette.ColorRole
    roles: dict[Tone, tuple[QPalette.ColorRole, ...]] = {
        "window": (role.Window,),
        "base": (role.Base, role.AlternateBase),
        "raised": (role.Button, role.ToolTipBase),
        "text": (role.Text, role.WindowText, role.ButtonText, role.HighlightedText),
        "selected": (role.Highlight,),
    }
    palette = QPalette(colour("raised"), colour("window"))
    for tone, listed in roles.items():
        for each in listed:
            palette.setColor(each, colour(tone))
            if tone == "text":
                palette.setColor(QPalette.ColorGroup.Disabled, each, colour("faint"))
    palette.setColor(role.PlaceholderText, colour("quiet", 0.8))
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    application.setPalette(palette)
    tick = Path(__file__).with_name("tick.svg").as_posix()
    application.setStyleSheet(_STYLE.format(**asdict(THEMES[theme]), tick=tick))


@functools.cache
def colour(tone: Tone, opacity: float = 1) -> QColor:
    value = QColor(getattr(THEMES[name], tone))
    value.setAlphaF(opacity)
    return value


def tone_of(state: str) -> Tone:
    return _SIGNS[state][0] if state in _SIGNS else "quiet"


@functools.cache
def sign(state: str, size: int, ratio: float = 1, tone: Tone | None = None) -> QPixmap:
    """Returns the icon of a state. One that a newer farm has added gets a ring."""
    picture = QPixmap(round(size * ratio), round(size * ratio))
    picture.setDevicePixelRatio(ratio)
    picture.fill(Qt.GlobalColor.transparent)
    with QPainter(picture) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.scale(size / 10, size / 10)
        pen = QPen(colour(tone or tone_of(state)), 1.5)
        pen.setCapStyle(Qt.PenCapStyle.RoundCap)
        pen.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
        painter.setPen(pen)
        strokes = _STROKES.get(_SIGNS[state][1], []) if state in _SIGNS else []
        for stroke in strokes:
            painter.drawPolyline([QPointF(*point) for point in stroke])
        if not strokes:
            painter.drawEllipse(QRectF(2, 2, 6, 6))
    return picture


def text_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.GeneralFont)
    font.setFamilies(["Inter", font.family()])
    font.setFeature(QFont.Tag("tnum"), 1)  # digits of one width, so that numbers line up
    font.setFeature(QFont.Tag("calt"), 0)  # or the x of 1-9x2 becomes a times sign
    return font


def fixed_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(QApplication.font().pointSizeF())
    return font
