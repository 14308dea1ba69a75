"""What the server and a policy's process tell each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from cuefarm.model.fields import Field, Form
from cuefarm.model.needs import Needs
from cuefarm.model.spec import JobSpec

_LONGEST_VALUE = 100
_MOST_LISTED = 20


@dataclass(frozen=True, slots=True)
class Change:
    """One field that the policy has changed, with words for how."""

    key: str
    layer: str | None
    text: str

    @classmethod
    def of(cls, field: Field, old: Any, new: Any, layer: str | None = None) -> Self:
        if not (isinstance(old, dict) and isinstance(new, dict)):
            hidden = field.form is Form.ENV
            how = "" if hidden else f" from {_words(old)} to {_words(new)}"
            return cls(field.key, layer, f"{field.key}{how}")
        names = sorted(name for name in old | new if old.get(name) != new.get(name))
        if field.form is not Form.ENV:  # whose values not everyone may see
            names = [f"{name} to {_words(new.get(name))}" for name in names]
        return cls(field.key, layer, f"{field.key} {', '.join(names[:_MOST_LISTED])}")


@dataclass(frozen=True, slots=True)
class Submission:
    """Asks for the policy's `submit`."""

    job: JobSpec
    user: str
    services: Mapping[str, Needs]


@dataclass(frozen=True, slots=True)
class Edit:
    """Asks for the policy's `edit`. The values are as they were typed."""

    job: JobSpec
    user: str
    layer: str | None
    edits: dict[str, str]


@dataclass(frozen=True, slots=True)
class Accepted:
    """The policy lets the request through. If it has changed it, this has the new job or edits."""

    changes: tuple[Change, ...] = ()
    job: JobSpec | None = None
    edits: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Rejected:
    """The request is refused, by the policy or for a fault of its own."""

    message: str
    field: str | None
    layer: str | None
    is_invalid: bool = False


@dataclass(frozen=True, slots=True)
class Failed:
    """The policy is at fault."""

    summary: str
    """For the caller. It has none of the text of the policy's exceptions, which may be secret."""
    details: str = ""


@dataclass(frozen=True, slots=True)
class Outdated:
    """The file has changed since this process loaded it."""


Request = Submission | Edit
Reply = Accepted | Rejected | Failed | Outdated


def described(changes: Sequence[Change]) -> str:
    """Returns a sentence about the changes, with like ones together, or "" if there is none."""
    layers: dict[tuple[str, bool], list[str | None]] = {}
    for change in changes:
        layers.setdefault((change.text, change.layer is None), []).append(change.layer)
    parts = [text + _place(names) for (text, _), names in layers.items()]
    if len(parts) > _MOST_LISTED:
        parts[_MOST_LISTED:] = [f"and {len(parts) - _MOST_LISTED:,} more"]
    return f"The house rules changed {'; '.join(parts)}." if parts else ""


def _place(layers: Sequence[str | None]) -> str:
    if layers[0] is None:
        return ""
    return f" in layer {layers[0]!r}" if len(layers) == 1 else f" in {len(layers):,} layers"


def _words(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M %Z}"
    text = "none" if value in (None, []) else repr(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
