"""Shows everything that the open job was submitted with, as text that can be copied."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont, QSyntaxHighlighter, QTextCharFormat
from PySide6.QtWidgets import QApplication, QCheckBox, QPlainTextEdit, QWidget

import cuefarm
from cuegui_py import theme
from cuegui_py.job.graph import awaited, how, what_waits
from cuegui_py.live.poll import Poll
from cuegui_py.verbs.fields import JOB_EDITS, LAYER_EDITS, form_fields, plain
from cuegui_py.widgets.basics import STRETCH, Label, button, choice, fill, refill, row
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.forms import yes_or_no

_POLL_SECONDS = 10
_LAYERS_AT_ONCE = 25
_LABEL = 22
"""The characters before a value."""
_MASK = "••••••"

_Fact = tuple[str, object]


class Submitted(NamedTuple):
    """All that the farm tells of how a job was asked for."""

    job: cuefarm.JobInfo
    layers: list[cuefarm.LayerInfo]
    details: cuefarm.JobDetails
    rules: list[cuefarm.DependencyInfo]


class Details(QWidget):
    """The open job's fields and its layers'. Variables' values are masked until asked for."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__()
        self._context = context
        self._found: Submitted | None = None
        self.text = QPlainTextEdit(readOnly=True, undoRedoEnabled=False)
        self.text.setFont(theme.fixed_font())
        self.text.setAccessibleName("Details of the job")
        self.text.setTextInteractionFlags(
            Qt.TextInteractionFlag.TextSelectableByMouse
            | Qt.TextInteractionFlag.TextSelectableByKeyboard
        )
        self.reveal = QCheckBox("Show the variables' values")
        self.note = Label(tone="quiet")
        self.pages = choice((), self._show)
        self.copy_id = button("Copy the id", lambda: self._copy(context.job.id or "", "the id"))
        self.copy_all = button(
            "Copy all", lambda: self._copy(self._text(slice(None)), "the details")
        )
        tools = row(self.reveal, self.note, STRETCH, self.pages, self.copy_id, self.copy_all)
        fill(self, tools, self.text)
        self._poll: Poll[Submitted] = Poll(
            self, context.live, _POLL_SECONDS, self._take, self._fail
        )
        self.reveal.toggled.connect(self._show)
        self._highlighter = _Highlighter(self.text.document())
        context.restyled.connect(self._highlighter.rehighlight)
        context.job.opened.connect(self._on_job)

    def _on_job(self) -> None:
        job_id, self._found = self._context.job.id, None
        pages = range(0, len(self._context.job.layers), _LAYERS_AT_ONCE)
        refill(self.pages, (f"Layers from {first + 1}" for first in pages))
        self.pages.setVisible(len(pages) > 1)
        self.reveal.setChecked(False)
        self.reveal.hide()
        self.note.say("")
        self._show()
        self._poll.ask((lambda farm: _read(farm.job(job_id))) if job_id else None)

    def _take(self, found: Submitted) -> None:
        self._found, details = found, found.details
        has_any = bool(details.env) or any(layer.env for layer in details.layers)
        self.reveal.setVisible(has_any and not details.env_hidden)
        hidden = "Only its owner and admins may see the variables' values."
        self.note.say(hidden if has_any and details.env_hidden else "", "quiet")
        self._show()

    def _fail(self, error: cuefarm.Error) -> None:
        self.note.say(str(error), "bad")

    def _text(self, layers: slice) -> str:
        if not (found := self._found):
            return ""
        return describe(found, layers, self.reveal.isChecked() and not found.details.env_hidden)

    def _show(self) -> None:
        first = max(self.pages.currentIndex(), 0) * _LAYERS_AT_ONCE
        text, bar = self._text(slice(first, first + _LAYERS_AT_ONCE)), self.text.verticalScrollBar()
        if text != self.text.toPlainText():  # so that a selection outlasts a poll
            place = bar.value()
            self.text.setPlainText(text)
            bar.setValue(place)

    def _copy(self, text: str, what: str) -> None:
        if text:
            QApplication.clipboard().setText(text)
            self._context.said.emit(f"Copied {what}.")


class _Highlighter(QSyntaxHighlighter):
    """Makes headings bold, and labels quieter than their values."""

    def highlightBlock(self, text: str) -> None:
        style = QTextCharFormat()
        if text.startswith(" "):
            style.setForeground(theme.colour("quiet"))
            self.setFormat(0, _LABEL, style)
        else:
            style.setFontWeight(QFont.Weight.Bold)
            self.setFormat(0, self.currentBlock().length(), style)


def _read(job: cuefarm.SubmittedJob) -> Submitted:
    return Submitted(job.info(), job.layers(), job.details(), job.dependencies())


def describe(found: Submitted, layers: slice, with_values: bool) -> str:
    """Returns the job and some of its layers as text. What was not set is left out."""
    sections = [_section(f"Job {found.job.name}", _job_facts(found, with_values))]
    for layer, more in zip(found.layers[layers], found.details.layers[layers], strict=True):
        sections.append(_section(f"Layer {layer.name}", _layer_facts(layer, more, with_values)))
    return "\n\n".join(sections)


def _section(title: str, facts: Iterable[_Fact]) -> str:
    lines = [title]
    for label, value in facts:
        for line in str(value or "").splitlines():
            lines.append(f"  {label}".ljust(_LABEL) + line)
            label = ""
    return "\n".join(lines)


def _job_facts(found: Submitted, with_values: bool) -> Iterator[_Fact]:
    job = found.job
    yield from [("Id", job.id), ("Show", job.show), ("Shot", job.shot), ("User", job.user)]
    yield from [("Submitted", _time(job.submitted_at)), ("Finished", _time(job.finished_at))]
    yield "Folder", found.details.cwd
    yield from ((field.label, field.initial.lstrip("=")) for field in form_fields(JOB_EDITS, job))
    yield "Least cores", job.min_cores and plain(job.min_cores)
    yield "Least GPUs", job.min_gpus and plain(job.min_gpus)
    yield "Metadata", _pairs(job.metadata, True)
    yield "Environment", _pairs(found.details.env, with_values)
    yield "Dependencies", "\n".join(map(_rule, found.rules))


def _layer_facts(
    layer: cuefarm.LayerInfo, more: cuefarm.LayerDetails, with_values: bool
) -> Iterator[_Fact]:
    command = layer.command
    yield "Command", shlex.join(command) if command[1:] else "".join(command)
    yield from [("Setup", shlex.join(more.setup)), ("Teardown", shlex.join(more.teardown))]
    yield "Outputs", "\n".join(layer.outputs)
    yield "Environment", _pairs(more.env, with_values)
    yield from [("Sweep", layer.group), ("Parameters", _pairs(layer.parameters, True))]
    edited = form_fields(LAYER_EDITS, layer)
    yield from ((field.label, field.initial) for field in edited if field.key != "command")
    yield from [("Chunk", layer.chunk > 1 and layer.chunk), ("Frames first", layer.first)]
    yield from [("Service", layer.service), ("Limits", ", ".join(layer.limits))]
    yield from [("Progress pattern", layer.progress_pattern), ("Fail pattern", more.fail_pattern)]
    flags = {
        "Sequential": layer.sequential,
        "Check outputs": more.check_outputs,
        "Fresh outputs": more.fresh_outputs,
        "Skip existing": more.skip_existing,
        "Follow retries": more.follow_retries,
    }
    yield from ((label, flag and yes_or_no(flag)) for label, flag in flags.items())


def _time(at: datetime | None) -> str:
    return f"{at.astimezone():%Y-%m-%d %H:%M:%S %Z}" if at else ""


def _pairs(pairs: Mapping[str, str], with_values: bool) -> str:
    return "\n".join(f"{name}={value if with_values else _MASK}" for name, value in pairs.items())


def _rule(rule: cuefarm.DependencyInfo) -> str:
    return f"{what_waits(rule)} waits for {awaited(rule)} ({how(rule) or 'all frames'})"
