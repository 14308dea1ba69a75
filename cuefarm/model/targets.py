"""Targets: the places that an admin lets the farm send news to, and what each is told of."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import parse_qs, unquote, urlsplit

from cuefarm.errors import InvalidInput, NotFound, suggestion
from cuefarm.values.checks import check_choice, check_text, text_list
from cuefarm.values.faults import invalid

TARGET = "target"
"""The kind of a target's settings."""
JOB_EVENTS = ("job_finished", "first_failure", "late")
EVENTS = (*JOB_EVENTS, "quarantine", "alert")
"""The kinds of history entry that are sent."""
FARM_WEBHOOK = "(webhook)"
"""The name under which the webhook of the farm's own settings is served. No other can have it."""
EXAMPLES = {
    "slack": "https://hooks.slack.com/services/T000/B000/XXXX",
    "teams": "workflows://HOST/WORKFLOW/SIGNATURE",
    "email": "mailtos://user:password@smtp.example.com?from=farm@example.com&to=ann@example.com",
    "webhook": "https://pipeline.example.com/hook",
}
"""A URL of each kind of target."""

_MAX_PER_JOB = 20
_LONGEST_URL = 4000
_NAME = re.compile(r"\w[\w.-]{0,63}")
_KIND_OF_URL = {
    r"slack://|https://hooks\.slack(-gov)?\.com/": "slack",
    r"workflows?://|https://[\w.-]+\.(logic\.azure|powerplatform)\.[\w.:]+/.*workflows/": "teams",
    r"mailtos?://": "email",
    r"https?://": "webhook",
}
_OLD_TEAMS = re.compile(r"msteams://|https://([\w-]+\.)*(webhook|outlook)\.office\.com/", re.I)
_WEBHOOK = re.compile(
    r"https?://(?:[^/?#@]+@)?(?P<server>(?:\[[0-9a-f:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?)"
    r"(?:[/?][!-~]*)?",
    re.ASCII | re.IGNORECASE,
)
_UNSAFE_OPTION = re.compile(r"[?&;]\s*(template|pgp\w*|wkd|format|redirect|optional)\s*=", re.I)
"""Apprise's options that read files, call other servers, allow markup or hide a failure."""


@dataclass(frozen=True, slots=True)
class TargetInfo:
    """A place that the farm sends news to. Its URL is a secret, and is never given out."""

    name: str
    kind: str
    """`slack`, `teams`, `email` or `webhook`."""
    address: str | None
    """An email's recipients, or a webhook's server."""
    events: tuple[str, ...]
    """What it is told of even if no job names it."""
    waiting: int = 0
    """How many events it has yet to be told of."""
    waiting_since: datetime | None = None
    trouble: str | None = None
    """What went wrong with the last message, if anything did."""


@dataclass(frozen=True, slots=True)
class Target:
    """A target as the dispatcher keeps it."""

    name: str
    kind: str
    url: str = field(repr=False)
    events: tuple[str, ...] = ()

    @property
    def address(self) -> str | None:
        """The part of its URL that anyone may see."""
        if self.kind == "email":
            return ", ".join(parse_qs(self.url.rpartition("?")[2]).get("to", ())) or None
        found = _WEBHOOK.fullmatch(self.url) if self.kind == "webhook" else None
        return found["server"] if found else None


def parse_target(name: str, settings: Mapping[str, str]) -> Target:
    if not _NAME.fullmatch(name) or name.lower() == "none":
        raise InvalidInput(
            "A target's name has 1 to 64 letters, digits or . _ -, and is not 'none'. Rename it.",
            field="name",
        )
    if "url" not in settings:
        raise InvalidInput(f"target {name!r} needs a url. Say where its messages go.", field="url")
    url, events = settings["url"].strip(), text_list(settings.get("events"), "events")
    chosen = {check_choice(event, "events", (*EVENTS, "all")) for event in events}
    return Target(name, kind_of(url), url, tuple(x for x in EVENTS if chosen & {x, "all"}))


def farm_webhook(url: str) -> Target:
    """Returns the target that stands for the webhook of the farm's own settings."""
    return Target(FARM_WEBHOOK, "webhook", url, ("job_finished", "late", "quarantine", "alert"))


def kind_of(url: str) -> str:
    """Returns the kind of target that a URL is for. No refusal repeats it, since it is a secret."""
    if _OLD_TEAMS.match(url):
        raise invalid(
            "url",
            "is for an Office 365 connector, which Apprise no longer serves. Add a workflow to the "
            "channel in Teams, and give its URL.",
        )
    if len(url) > _LONGEST_URL or re.search(r"\s", url):
        raise invalid("url", "has a space or a line break, or is far too long. Copy it again.")
    kind = next((kind for start, kind in _KIND_OF_URL.items() if re.match(start, url, re.I)), None)
    if kind is None:
        examples = ", ".join(EXAMPLES.values())
        raise invalid("url", f"is not for Slack, Teams, email or a webhook. These are: {examples}")
    if kind == "webhook":
        found = _WEBHOOK.fullmatch(url)
        if not (found and url.isascii() and int(found["port"] or 0) < 2**16 and _splits(url)):
            raise malformed(kind)
    elif option := _UNSAFE_OPTION.search(unquote(url)):
        raise invalid("url", f"has the option {option[1]}, which the farm does not take. Drop it.")
    return kind


def malformed(kind: str) -> InvalidInput:
    return invalid(
        "url",
        f"is not a whole {kind} URL. Write it like {EXAMPLES[kind]}, with %40 for an @ in a "
        "password, and likewise for / ? and #.",
    )


def parse_notify(value: str | Iterable[str], key: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text_list(value, key)))


def check_notify(names: Collection[str]) -> None:
    """Refuses what cannot be the names of targets, whichever the farm has."""
    if len(names) > _MAX_PER_JOB:
        raise invalid("notify", f"names over {_MAX_PER_JOB} targets. Name fewer.")
    for name in names:
        if re.search("[@:/#]", check_text(name, "notify")):
            raise invalid(
                "notify",
                "takes the names of targets, and not addresses, since only an admin may choose "
                "what the farm calls. `cuefarm target list` has the names, and an admin can add "
                "one with `cuefarm target set`.",
            )
        if not _NAME.fullmatch(name):
            raise invalid(
                "notify", f"{name[:70]!r} is no target's name. Put commas between several."
            )


def require_targets(names: Iterable[str], known: Collection[str]) -> None:
    """Raises `NotFound` unless a job's `notify` names only targets that the farm has."""
    for name in names:
        if name not in known:
            listed = ", ".join(sorted(known)[:10]) + (", and more" if len(known) > 10 else "")
            remedy = f"The farm has {listed}." if known else "Ask an admin to define it."
            raise NotFound(
                f"There is no target {name!r} to notify. {suggestion(name, known, remedy)}",
                field="notify",
            )


def _splits(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname)
    except ValueError:
        return False
