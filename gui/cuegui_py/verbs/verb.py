"""Carries out verbs, which act on each selected thing and may first ask for values or for a yes."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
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
from cuegui_py.widgets.basics import set_style
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.forms import Confirmation, Field, Form

_T = TypeVar("_T")

_NAMED = 8
_REVIEW_MS = 400
_BARE_KEY = re.compile(r"(Shift\+)?[A-Z]")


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
    is_harmful: bool = False
    """Whether its buttons are red, since it throws work away."""
    undone_by: str = ""
    """The label of the verb that undoes it. Without one, its letter asks before it acts."""
    check: Callable[[cuefarm.Farm, Sequence[_T], Mapping[str, str]], str] | None = None
    """A function that says what is likely a slip in a form's values, before they are sent."""
    subject: Callable[[_T], object] = id
    """What it really acts on. Of targets with the same subject, it runs on only the first."""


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
    done: Sequence[int] = ()
    """The places of the targets that it was done to."""
    caution: str = ""
    """What the verb's check said, in which case nothing was done."""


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
        elif event.type() == QEvent.Type.Shortcut and isinstance(watched, QAction):
            verb = self._kind.verbs[list(self.actions.values()).index(watched)]
            if _BARE_KEY.fullmatch(verb.key) and not (verb.undone_by or verb.fields):
                self._begin(_asking(verb))
                return True
        return False

    def buttons(self) -> list[QWidget]:
        """Returns a button for each main verb, and one that opens the menu if there are others."""
        buttons = []
        for verb in self._kind.verbs:
            if verb.is_main:
                buttons.append(QToolButton())
                buttons[-1].setDefaultAction(self.actions[verb.label])
                buttons[-1].setProperty("harmful", verb.is_harmful)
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
        action.triggered.connect(lambda: self._begin(verb))
        action.installEventFilter(self)
        self._view.addAction(action)
        return action

    def _begin(self, verb: Verb[_T]) -> None:
        begin(self._context, self._view, self._kind, verb, self._targets())

    def _pop_up(self, point: QPoint) -> None:
        self.menu.popup(self._view.viewport().mapToGlobal(point))


def _asking(verb: Verb[_T]) -> Verb[_T]:
    """Returns the verb with a question in every case, since a letter is easily a stray one."""
    question = f"{verb.key} was pressed, and this cannot be undone. Ctrl+Enter goes ahead."
    return replace(verb, warning=lambda all: (verb.warning and verb.warning(all)) or question)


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
            warning += "\n\n" + "\n".join(first_few([kind.name(each) for each in targets]))
        question = Confirmation(parent, title, verb.label, warning, lambda: send(None))
        set_style(question.go, "harmful", verb.is_harmful)
        question.open()
    else:
        send(None)


def _send(
    context: ViewContext, kind: Kind[_T], verb: Verb[_T], targets: list[_T], form: Form | None
) -> None:
    """Runs the verb on each target off the UI thread, and reports how it went."""
    values = form.fields.changes() if form else {}
    if form and not values and verb.is_edit:
        form.accept()
        return
    check = verb.check if form and not form.is_cautioned else None

    def run(farm: cuefarm.Farm) -> _Outcome:
        if check and (caution := check(farm, targets, values)):
            return _Outcome(None, [], caution=caution)
        return _run_on_each(farm, kind, verb, targets, values)

    def report(outcome: _Outcome) -> None:
        context.live.commanded.emit()
        shown = form if form and shiboken6.isValid(form) and form.isVisible() else None
        refusals = "\n".join(first_few(outcome.refusals))
        if refusals and outcome.done:
            refusals += f"\nIt was done to {len(outcome.done)} of {len(targets)}."
        if outcome.caution:
            if shown:
                shown.caution(outcome.caution)
        elif refusals and shown:
            if outcome.done:  # or a relative change would be made to them twice
                done = set(outcome.done)
                targets[:] = [each for place, each in enumerate(targets) if place not in done]
                refusals += f" Apply now goes only to {kind.describe(targets)}."
            shown.refuse(refusals, outcome.field)
        elif refusals:
            context.refused.emit(f"{verb.label} was refused. {refusals}")
        else:
            if shown:
                shown.accept()
            context.said.emit(f"{verb.done} {_what(kind, targets, outcome.frames)}.")
            for undo in (each for each in kind.verbs if each.label == verb.undone_by):
                final = replace(undo, undone_by="")
                context.undoable.emit(partial(_send, context, kind, final, targets, None))

    context.live.ask(
        context, run, report, lambda error: report(_Outcome(None, [str(error)], error.field))
    )


def _run_on_each(
    farm: cuefarm.Farm,
    kind: Kind[_T],
    verb: Verb[_T],
    targets: Sequence[_T],
    values: Mapping[str, str],
) -> _Outcome:
    frames = field = None
    refusals: list[str] = []
    done: list[int] = []
    subjects: set[object] = set()
    for place, target in enumerate(targets):
        try:
            if verb.subject(target) not in subjects:
                if isinstance(count := verb.run(farm, target, **values), int):
                    frames = (frames or 0) + count
                subjects.add(verb.subject(target))
            done.append(place)
        except cuefarm.Unreachable as error:
            return _Outcome(frames, [*refusals, f"It stopped after {place}. {error}"], None, done)
        except cuefarm.Error as error:
            field = field or error.field
            refusals.append(f"{kind.name(target)}: {error}" if len(targets) > 1 else str(error))
    return _Outcome(frames, refusals, field, done)


def _what(kind: Kind[_T], targets: Sequence[_T], frames: int | None) -> str:
    if frames is None:
        return kind.describe(targets)
    count = words.counted(frames, "frame")
    return count if kind.noun == "frame" else f"{count} of {kind.describe(targets)}"


def _common(each_targets: list[list[Field]]) -> list[Field]:
    """Merges the targets' fields into those of one form.

    A field that differs between the targets starts empty, and is left alone unless typed in.
    """
    return [_merged(same) for same in zip(*each_targets, strict=True)]


def _merged(same: Sequence[Field]) -> Field:
    first, texts = same[0], list(dict.fromkeys(field.initial for field in same))
    if len(texts) == 1:
        return first
    if first.is_fixed:
        return replace(first, initial="; ".join(first_few([text or "none" for text in texts])))
    return replace(first, initial="", hint="differs; type none to clear it")


def first_few(lines: list[str]) -> list[str]:
    more = len(lines) - _NAMED
    return [*lines[:_NAMED], f"and {more:,} more"] if more > 0 else lines
