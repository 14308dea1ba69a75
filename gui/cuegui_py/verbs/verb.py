"""Carries out verbs, which act on each selected thing and may first ask for values or for a yes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import shiboken6
from PySide6.QtCore import QEvent, QObject, QPoint, Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QAbstractScrollArea, QMenu, QToolButton, QWidget

import cuefarm
from cuegui_py import words
from cuegui_py.live.clock import every
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.forms import Confirmation, Field, Form

_T = TypeVar("_T")

_NAMED = 8
_REVIEW_MS = 400


@dataclass(frozen=True, slots=True)
class Verb(Generic[_T]):
    """One thing that a wrangler can do to a target, with its key, its form and its warning."""

    label: str
    done: str
    """The words that report it, such as "Paused" in "Paused 3 jobs"."""
    run: Callable[..., object]
    """The function that does it, given the farm, a target, and the fields that were changed.

    It may return a count of frames.
    """
    key: str = ""
    applies: Callable[[_T], object] = lambda target: True
    warning: Callable[[Sequence[_T]], str] | None = None
    """A function that says what it will destroy. If that says nothing, no yes is asked for."""
    fields: Callable[[_T], Iterable[Field]] | None = None
    advice: str = ""
    is_edit: bool = False
    """Whether it only edits, and so has nothing to do if no field was changed."""
    is_main: bool = False
    """Whether it gets a button, besides its place in the menu."""


@dataclass(frozen=True, slots=True)
class Kind(Generic[_T]):
    """A kind of target, such as jobs or hosts: its verbs, and how targets are named and counted."""

    noun: str
    name: Callable[[_T], str]
    verbs: Sequence[Verb[_T]]
    count: Callable[[_T], int] = lambda target: 1

    def describe(self, targets: Sequence[_T]) -> str:
        count = sum(map(self.count, targets))
        return self.name(targets[0]) if count == 1 else words.counted(count, self.noun)


class _Outcome(NamedTuple):
    """What came of a verb: how many frames it changed, if it counts them, and any refusals."""

    frames: int | None
    refusals: list[str]
    field: str | None = None
    """The field that the refusals are about, from the first that names one."""


class Verbs(QObject, Generic[_T]):
    """Gives a view its context menu and its keys."""

    def __init__(
        self,
        context: ViewContext,
        view: QAbstractScrollArea,
        kind: Kind[_T],
        targets: Callable[[], Sequence[_T]],
    ) -> None:
        super().__init__(view)
        self._context, self._view, self._kind, self._targets = context, view, kind, targets
        self.menu = QMenu(view)
        self.actions = {verb.label: self._action(verb) for verb in kind.verbs}
        self.menu.aboutToShow.connect(self.review)
        view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        view.customContextMenuRequested.connect(self._pop_up)
        every(_REVIEW_MS, self, lambda: self.review() if view.isVisible() else None)
        if selected := getattr(view, "selected", None):
            selected.connect(self.review)
        view.installEventFilter(self)
        self.review()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride:  # so that a key never meets a stale action
            self.review()
        return False

    def buttons(self) -> list[QWidget]:
        """Returns a button for each main verb, and one that opens the menu if there are others."""
        buttons = []
        for verb in self._kind.verbs:
            if verb.is_main:
                buttons.append(QToolButton())
                buttons[-1].setDefaultAction(self.actions[verb.label])
        if len(buttons) < len(self.actions):
            buttons.append(more := QToolButton())
            more.setText("More ▾")
            more.setMenu(self.menu)
            more.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        return list(buttons)

    def review(self) -> None:
        """Enables the verbs that apply to anything selected, and disables the others."""
        targets = self._targets() if self._context.live.is_current else ()
        for verb in self._kind.verbs:
            self.actions[verb.label].setEnabled(any(map(verb.applies, targets)))

    def _action(self, verb: Verb[_T]) -> QAction:
        action = self.menu.addAction(f"{verb.label}…" if verb.fields else verb.label)
        action.setShortcut(QKeySequence(verb.key))
        action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        action.setShortcutVisibleInContextMenu(True)
        action.setAutoRepeat(False)
        action.setToolTip(f"{verb.label} ({verb.key})" if verb.key else verb.label)
        action.triggered.connect(
            lambda: begin(self._context, self._view, self._kind, verb, self._targets())
        )
        self._view.addAction(action)
        return action

    def _pop_up(self, point: QPoint) -> None:
        self.menu.popup(self._view.viewport().mapToGlobal(point))


def begin(
    context: ViewContext, parent: QWidget, kind: Kind[_T], verb: Verb[_T], selection: Sequence[_T]
) -> None:
    """Starts a verb on the selection, after its form or its warning if it has one.

    The targets are fixed now, whatever is selected by the time that a dialog is answered.
    """
    if not (targets := [each for each in selection if verb.applies(each)]):
        return
    title = f"{verb.label}: {kind.describe(targets)}"
    send = partial(_send, context, kind, verb, targets)
    if verb.fields:
        fields = _common([list(verb.fields(each)) for each in targets])
        form = Form(parent, title, "Apply", fields, send, verb.advice)
        if verb.warning:
            form.warn(verb.warning(targets))
        form.open()
    elif verb.warning and (warning := verb.warning(targets)):
        if sum(map(kind.count, targets)) > 1:
            warning += "\n\n" + "\n".join(_first_few([kind.name(each) for each in targets]))
        Confirmation(parent, title, verb.label, warning, lambda: send(None)).open()
    else:
        send(None)


def _send(
    context: ViewContext, kind: Kind[_T], verb: Verb[_T], targets: Sequence[_T], form: Form | None
) -> None:
    """Runs the verb on each target off the UI thread, and reports how it went."""
    values = form.fields.changes() if form else {}
    if form and not values and verb.is_edit:
        form.accept()
        return

    def run(farm: cuefarm.Farm) -> _Outcome:
        frames = field = None
        refusals: list[str] = []
        for place, target in enumerate(targets):
            try:
                if isinstance(count := verb.run(farm, target, **values), int):
                    frames = (frames or 0) + count
            except cuefarm.Unreachable as error:
                return _Outcome(frames, [*refusals, f"It stopped after {place}. {error}"])
            except cuefarm.Error as error:
                field = field or error.field
                refusals.append(f"{kind.name(target)}: {error}" if len(targets) > 1 else str(error))
        return _Outcome(frames, refusals, field)

    def report(outcome: _Outcome) -> None:
        context.live.commanded.emit()
        is_open = form is not None and shiboken6.isValid(form) and form.isVisible()
        refusals = "\n".join(_first_few(outcome.refusals))
        if 0 < len(outcome.refusals) < len(targets):
            refusals += f"\nThat is {len(outcome.refusals)} of {len(targets)}."
        if refusals and form and is_open:
            form.refuse(refusals, outcome.field)
        elif refusals:
            context.refused.emit(f"{verb.label} was refused. {refusals}")
        else:
            if form and is_open:
                form.accept()
            context.said.emit(f"{verb.done} {_what(kind, targets, outcome.frames)}.")

    context.live.ask(context, run, report, lambda error: report(_Outcome(None, [str(error)])))


def _what(kind: Kind[_T], targets: Sequence[_T], frames: int | None) -> str:
    if frames is None:
        return kind.describe(targets)
    count = words.counted(frames, "frame")
    return count if kind.noun == "frame" else f"{count} of {kind.describe(targets)}"


def _common(each_targets: list[list[Field]]) -> list[Field]:
    """Merges the targets' fields into those of one form.

    A field that differs between the targets starts empty, and is left alone unless typed in.
    """
    return [
        same[0]
        if len({f.initial for f in same}) == 1
        else replace(same[0], initial="", hint="differs; type none to clear it")
        for same in zip(*each_targets, strict=True)
    ]


def _first_few(lines: list[str]) -> list[str]:
    more = len(lines) - _NAMED
    return [*lines[:_NAMED], f"and {more:,} more"] if more > 0 else lines
