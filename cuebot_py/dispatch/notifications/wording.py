"""Words events for people: what happened, and what to do about it.

Commands name a job by its id, so that nothing which a user has typed is pasted into a shell.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cuebot_py.dispatch.notifications.links import WebPage
from cuebot_py.store.outbox import Notification
from cuefarm.model.records.frames import Failure
from cuefarm.model.records.jobs import SHORT_ID
from cuefarm.values.display import inert
from cuefarm.values.units import counted

_MOST_IN_FULL = 3
_MOST_LINES = 15
_MOST_CAUSES = 3
_LONGEST_LINE = 1000
_LONGEST_SUBJECT = 150
_COUNTED = {
    "alert": ("alert", "alerts"),
    "quarantine": ("quarantine", "quarantines"),
    "late": ("job is likely to be late", "jobs are likely to be late"),
    "failed": ("job failed", "jobs failed"),
    "first_failure": ("job has begun to fail", "jobs have begun to fail"),
    "bad_pictures": ("job has bad pictures", "jobs have bad pictures"),
    "killed": ("job was killed", "jobs were killed"),
    "succeeded": ("job succeeded", "jobs succeeded"),
}
"""A digest's words for one and for several of each topic, the gravest first."""

FailuresOf = Callable[[str], Sequence[Failure]]
"""Returns the failures of the job with this id."""


class Message(NamedTuple):
    """Plain text for a person. `text` is whole without the subject."""

    subject: str
    text: str
    is_bad: bool


def message_for(
    batch: Sequence[Notification], failures_of: FailuresOf, page: WebPage | None = None
) -> Message:
    """Words a few events in full, and more as a digest."""
    # A job's end names the causes of its dead frames, so its first failure would add nothing.
    failed = {each.entry.job_id for each in batch if _topic(each) == "failed"}
    told = [x for x in batch if not (_topic(x) == "first_failure" and x.entry.job_id in failed)]
    is_bad = any(_topic(each) in _COUNTED.keys() - {"killed", "succeeded"} for each in told)
    subject = _headline(told[0]) if len(told) == 1 else _summary(told)
    if len(told) <= _MOST_IN_FULL:
        parts = [[_headline(each), *_advice(each, failures_of)] for each in told]
        for lines, each in zip(parts, told, strict=True):
            if link := link_of(each, page):
                lines.insert(1, link)
    else:
        parts = [[subject, page.link_to(None)] if page else [subject], *_digest(told)]
    text = "\n\n".join("\n".join(map(_one_line, lines)) for lines in parts)
    return Message(f"[Cuefarm] {_one_line(subject, _LONGEST_SUBJECT)}", text, is_bad)


def link_of(news: Notification, page: WebPage | None) -> str | None:
    """Returns the address of an event's job on the web page."""
    return page.link_to(news.entry.job_id) if page and news.entry.job_id else None


def _topic(news: Notification) -> str:
    """Returns an event's kind or, for the end of a job, how it ended."""
    if not (news.entry.kind == "job_finished" and news.job):
        return news.entry.kind
    state = str(news.job["state"])
    return "bad_pictures" if state == "succeeded" and _bad_pictures(news) else state


def _bad_pictures(news: Notification) -> int:
    """Returns how many a job has ended with."""
    return news.job["bad_pictures"] if news.entry.kind == "job_finished" and news.job else 0


def _headline(news: Notification) -> str:
    bad = _bad_pictures(news)
    return f"{news.entry.text} It has {counted(bad, 'bad picture')}." if bad else news.entry.text


def _summary(batch: Sequence[Notification]) -> str:
    counts = Counter(map(_topic, batch))
    parts = (f"{n:,} {words[n > 1]}" for topic, words in _COUNTED.items() if (n := counts[topic]))
    return f"{len(batch):,} events: {', '.join(parts)}."


def _digest(batch: Sequence[Notification]) -> list[list[str]]:
    gravity = {topic: rank for rank, topic in enumerate(_COUNTED)}
    gravest = sorted(batch, key=lambda each: gravity.get(_topic(each), 0))[:_MOST_LINES]
    lines = [
        f"{x.entry.job_id[:SHORT_ID]}: {_headline(x)}" if x.entry.job_id else x.entry.text
        for x in gravest
    ]
    if more := len(batch) - len(lines):
        lines.append(f"And {more:,} more.")
    topics, advice = {*map(_topic, batch)}, ["To see more: cuefarm history --count 1000"]
    if topics & {"failed", "first_failure"}:
        advice.append("To see why a job's frames died: cuefarm failures JOB")
    if "bad_pictures" in topics:
        advice.append("To see a job's bad pictures: cuefarm pictures JOB --bad")
    if "quarantine" in topics:
        advice.append("To see what is quarantined: cuefarm hosts, and cuefarm gpus")
    return [lines, advice]


def _advice(news: Notification, failures_of: FailuresOf) -> Iterator[str]:
    topic, job_id = _topic(news), news.entry.job_id or ""
    job, host = job_id[:SHORT_ID], shlex.quote(news.entry.host or "HOST")
    if topic == "failed":
        for failure in failures_of(job_id)[:_MOST_CAUSES]:
            frames = f"{'Frames' if failure.count > 1 else 'Frame'} {_one_line(failure.frames, 60)}"
            yield f"{frames} of layer {failure.layer!r}: {failure.cause}"
    if topic == "first_failure" and news.job and news.job["auto_eat"]:
        yield f"To see which frames were eaten: cuefarm frames {job}"
    elif topic in ("failed", "first_failure"):
        yield f"To see every cause: cuefarm failures {job}"
        yield f"To read a dead frame's log: cuefarm logs {job}"
        yield f"Once it is mended, to run the dead frames again: cuefarm retry {job}"
    if _bad_pictures(news):
        yield f"To see the bad pictures: cuefarm pictures {job} --bad --sheet sheet.png"
    if topic == "first_failure":
        yield f"If the other frames would fail too: cuefarm pause {job}"
    elif topic in ("succeeded", "bad_pictures"):
        if eaten := news.job and news.job["frames"]["eaten"]:
            yield f"{eaten:,} of its frames {'were' if eaten > 1 else 'was'} eaten, and not made."
        yield f"To list its files: cuefarm outputs {job}"
    elif topic == "killed":
        yield f"To see who killed it: cuefarm history {job}"
        yield f"To run the rest after all: cuefarm retry {job}"
    elif topic == "late":
        yield f"To see when it should finish: cuefarm forecast {job}"
    elif topic == "quarantine":
        yield f"To see what happened there: cuefarm history --host {host}"
        if news.entry.text.startswith("GPU "):
            yield f"Once the card is mended: cuefarm gpu clear {host} INDEX"
        else:
            yield f"Once it is mended: cuefarm host clear {host}"


def _one_line(text: str, longest: int = _LONGEST_LINE) -> str:
    line = inert(" ".join(text.split()))
    return line if len(line) <= longest else f"{line[: longest - 3]}..."
