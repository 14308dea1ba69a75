"""The window: its pages, its menus, and what it says about the connection."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QSettings, QSize, QTimer
from PySide6.QtGui import QAction, QActionGroup, QCloseEvent, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu, QPushButton, QStackedWidget, QTabBar, QWidget

import cuefarm
from cuegui_py import theme, words
from cuegui_py.dialogs.connect import ConnectDialog
from cuegui_py.dialogs.submit import open_submit_dialog
from cuegui_py.layout import restore_layout, save_layout
from cuegui_py.live.alerts import Alerts
from cuegui_py.live.clock import every
from cuegui_py.live.health import Health
from cuegui_py.pages.farm import FarmPage
from cuegui_py.pages.forecast import ForecastPage
from cuegui_py.pages.gpus import GpusPage
from cuegui_py.pages.hosts import HostsPage
from cuegui_py.pages.jobs import JobsPage
from cuegui_py.tonight.page import TonightPage
from cuegui_py.verbs.settings import FARM
from cuegui_py.verbs.verb import begin
from cuegui_py.widgets.basics import STRETCH, Label, button, column, focus_search, named, row
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.notices import Banner, Veil

_SUMMARY_MS = 1000
_MESSAGE_MS = 8000


class Window(QMainWindow):
    """The main window, which connects to the farm and shows it on its pages."""

    def __init__(self, settings: QSettings, connect: Callable[[], cuefarm.Farm]) -> None:
        super().__init__()
        self._settings = settings
        self._has_asked = False
        chosen = str(settings.value("theme"))
        theme.apply(chosen if chosen in theme.THEMES else next(iter(theme.THEMES)))
        self.context = context = ViewContext(self)
        health = Health(self, context.live)
        self.alerts = Alerts(self, context.live, health, settings)
        self.tonight, self.forecast = (
            TonightPage(context, self.alerts, health),
            ForecastPage(context),
        )
        self.jobs, self.hosts = JobsPage(context), HostsPage(context, health)
        self.gpus, self.farm = GpusPage(context), FarmPage(context)
        self.outage, self.refusal = Banner("Connect to a farm…"), Banner("Dismiss")
        self.summary, self.message, self.connection = Label(tone="quiet"), Label(), Label()
        self.undo = button("Undo", lambda: self._undo(), "Undo (Ctrl+Z)")
        self._undo: Callable[[], object] = lambda: None
        self.submit = named(QPushButton("Submit a job…"), "submit")
        self.badge = named(QPushButton(), "badge")
        self.tabs, self.pages = named(QTabBar(drawBase=False), "pages"), QStackedWidget()
        self._fade = QTimer(self, singleShot=True, interval=_MESSAGE_MS)
        self._lay_out()
        self.veil = Veil(self.pages)
        self._add_menus()
        self._wire()
        self.resize(QSize(1500, 900).boundedTo(self.screen().availableSize() * 0.94))
        restore_layout(self, settings)
        self.show_page(self.tonight)
        context.live.follow(connect)
        self._summarise()

    def show_page(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(self.pages.indexOf(page))

    def set_theme(self, name: str) -> None:
        theme.apply(name)
        self._settings.setValue("theme", name)
        self.context.restyled.emit()

    def closeEvent(self, event: QCloseEvent) -> None:
        save_layout(self, self._settings)
        self.context.job.open(None)
        self.context.live.close()

    def _lay_out(self) -> None:
        pages = {
            "Tonight": self.tonight,
            "Jobs": self.jobs,
            "Forecast": self.forecast,
            "Hosts": self.hosts,
            "GPUs": self.gpus,
            "Farm": self.farm,
        }
        for title, page in pages.items():
            self.tabs.addTab(title)
            self.pages.addWidget(page)
        bottom = row(self.message, self.undo, STRETCH, self.connection, margins=(10, 4))
        top = row(self.tabs, STRETCH, self.summary, self.badge, self.submit, margins=(8, 0))
        self.setCentralWidget(column(top, self.outage, self.refusal, self.pages, bottom))

    def _add_menus(self) -> None:
        farm, view = self.menuBar().addMenu("&Farm"), self.menuBar().addMenu("&View")
        _add(farm, "Submit a job…", self.submit.click, "Ctrl+N")
        _add(farm, "Settings…", self._edit_settings)
        _add(farm, "Connect to a farm…", self.outage.button.click)
        _add(farm, "Quit", self.close, "Ctrl+Q")
        for index in range(self.tabs.count()):
            show = partial(self.tabs.setCurrentIndex, index)
            _add(view, self.tabs.tabText(index), show, f"Ctrl+{index + 1}")
        _add(view, "Search", self._search, "Ctrl+F")
        view.addSeparator()
        themes = QActionGroup(self)
        for name in theme.THEMES:
            action = themes.addAction(_add(view, f"{name} theme", partial(self.set_theme, name)))
            action.setCheckable(True)
            action.setChecked(name == theme.name)

    def _wire(self) -> None:
        context = self.context
        self.tabs.currentChanged.connect(self._on_page)
        self.submit.clicked.connect(lambda: open_submit_dialog(context, self))
        self.outage.button.clicked.connect(lambda: ConnectDialog(context, self).open())
        self.refusal.button.clicked.connect(self.refusal.hide)
        self._fade.timeout.connect(lambda: self.message.say(""))
        self.badge.clicked.connect(lambda: self.show_page(self.tonight))
        self.alerts.changed.connect(self._show_badge)
        context.said.connect(self._say)
        context.undoable.connect(self._offer_undo)
        self.undo.setShortcut(QKeySequence.StandardKey.Undo)
        self.undo.clicked.connect(self.undo.hide)
        self.undo.setFixedHeight(self.fontMetrics().height())  # so that the pages do not move
        named(self.undo, "undo").hide()
        context.refused.connect(self.refusal.say)
        context.live.connection_changed.connect(self._on_trouble)
        for wanted, page, show in (
            (context.job_wanted, self.jobs, self.jobs.show_job),
            (context.pictures_wanted, self.jobs, self._show_pictures),
            (context.forecast_wanted, self.forecast, self.forecast.show_job),
            (context.host_wanted, self.hosts, self.hosts.show_host),
            (context.card_wanted, self.gpus, self.gpus.show_card),
        ):
            wanted.connect(lambda *_, page=page: self.show_page(page))
            wanted.connect(show)
        every(_SUMMARY_MS, self, self._summarise)

    def _on_page(self, index: int) -> None:
        self.pages.setCurrentIndex(index)
        self.veil.raise_()
        views = self.tonight.scroller, self.jobs.table, self.forecast.table, self.hosts.table
        (*views, self.gpus.map, self.farm.history)[index].setFocus()

    def _show_pictures(self, job_id: str, frame: tuple[str, int] | None) -> None:
        self.jobs.show_job(job_id, frame)
        self.jobs.panel.tabs.setCurrentWidget(self.jobs.panel.pictures)

    def _show_badge(self) -> None:
        count, farm = len(self.alerts.open), self.context.live.farm
        self.badge.setText(f"! {words.counted(count, 'alert')}")
        self.badge.setVisible(bool(count))
        title = f"Cuefarm at {farm.address}" if farm else "Cuefarm"
        self.setWindowTitle(f"({count:,}) {title}" if count else title)

    def _search(self) -> None:
        page, focus = self.pages.currentWidget(), self.focusWidget()
        focus_search(focus if focus and page and page.isAncestorOf(focus) else page)

    def _say(self, text: str) -> None:
        self.refusal.hide()
        self.message.say(text, "good")
        self.undo.hide()
        self._fade.start()

    def _offer_undo(self, undo: Callable[[], object]) -> None:
        """Keeps the message up with its button, since a stray key may not be noticed soon."""
        self._undo = undo
        self.undo.show()
        self._fade.stop()

    def _on_trouble(self) -> None:
        live = self.context.live
        self.undo.hide()  # this may be another farm now
        text = str(live.trouble or "")
        if live.trouble and live.heard_at:
            text = (
                f"Not connected: what you see is from {words.moment(live.heard_at)}, and is "
                f"stale. It catches up by itself when the farm is back.\n{text}"
            )
        self.outage.say(text)
        self.veil.setVisible(bool(live.trouble and live.heard_at))
        self.veil.raise_()
        self._summarise()
        needs_answer = isinstance(live.trouble, cuefarm.Unauthorized | cuefarm.InvalidInput)
        if needs_answer and not self._has_asked:
            self._has_asked = True
            ConnectDialog(self.context, self, str(live.trouble)).open()

    def _summarise(self) -> None:
        live = self.context.live
        self._show_badge()
        self.submit.setEnabled(live.is_current)
        if live.is_current:
            totals = live.totals()
            self.summary.say(
                f"{totals.running:,} running   ·   {totals.waiting:,} waiting   ·   "
                f"{totals.gpus_booked:,.0f} of {totals.gpus:,} GPUs booked   "
            )
            self.connection.say("● Live", "good")
        else:
            self.connection.say(
                *(("✕ Not connected", "bad") if live.trouble else ("○ Connecting…", "quiet"))
            )

    def _edit_settings(self) -> None:
        self.context.live.ask(
            self,
            cuefarm.Farm.settings,
            lambda now: begin(self.context, self, FARM, FARM.verbs[0], [now]),
            lambda error: self.refusal.say(str(error)),
        )


def _add(menu: QMenu, text: str, then: Callable[[], object], key: str = "") -> QAction:
    action = menu.addAction(text)
    action.setShortcut(QKeySequence(key))
    action.triggered.connect(lambda: then())
    return action
