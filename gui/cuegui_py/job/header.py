"""Says which job is open, how it stands, and why."""

from PySide6.QtWidgets import QFrame, QSizePolicy

import cuefarm
from cuegui_py import theme, words
from cuegui_py.live.reasons import Reasons
from cuegui_py.widgets.basics import STRETCH, Label, fill, heading, row
from cuegui_py.widgets.columns import draw_share
from cuegui_py.widgets.context import ViewContext
from cuegui_py.widgets.legend import Legend

_TITLE_WIDTH = 560


class JobHeader(QFrame):
    """The open job's name, state and reason. Its counts are the progress bars' legend too."""

    def __init__(self, context: ViewContext, reasons: Reasons) -> None:
        super().__init__()
        self._job, self._reasons = context.job, reasons
        self.title, self.state = heading(rank="title"), heading()
        self.facts, self.due, self.reason = Label(tone="quiet"), Label(), Label()
        self.counts = Legend((), lambda painter, rect, x: draw_share(painter, rect, x.split()[-1]))
        self.title.setMaximumWidth(_TITLE_WIDTH)
        for whole in (self.state, self.counts):
            whole.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
        self.reason.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        top = row(self.title, self.state, self.due, STRETCH, self.facts, margins=(4, 0), gap=14)
        self.setObjectName("header")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        fill(self, top, row(self.reason, self.counts, margins=(4, 0), gap=14), margin=6, gap=2)
        for signal in (context.job.opened, context.job.changed, reasons.learned):
            signal.connect(self._describe)

    def _describe(self) -> None:
        if not (job := self._job.info):
            for label in (self.title, self.state, self.due, self.facts):
                label.say("")
            self.reason.say(self._job.trouble or "Opening…", "quiet")
            self.counts.show_names(())
            return
        state, reason, counts = words.job_state(job), self._reasons.of(job), words.job_counts(job)
        where = "/".join(filter(None, [job.show, job.shot]))
        self.title.say(job.name)
        self.state.say(state, theme.tone_of(state))
        self.due.say(_due(job), "bad" if job.late else "quiet")
        self.facts.say(f"{where}, by {job.user}, {words.moment(job.submitted_at)}   {job.id[:8]}")
        self.reason.say(reason.text, "bad" if reason.is_grave else "quiet")
        self.reason.setToolTip(words.tip(reason.detail or reason.text))
        self.counts.show_names([f"{counts[s]:,} {s}" for s in words.FRAME_STATES if counts.get(s)])


def _due(job: cuefarm.JobInfo) -> str:
    if not job.due:
        return ""
    lateness = "missed its due time," if job.finished else "likely late for"
    return f"{lateness if job.late else 'due'} {words.clock(job.due)}"
