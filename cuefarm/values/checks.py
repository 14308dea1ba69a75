"""Checks on single values. What passes is safe in PostgreSQL, a terminal and a file name."""

import operator
import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

from cuefarm.errors import InvalidInput, suggestion
from cuefarm.values.faults import invalid, naming_field

MAX_NAME_BYTES = 160
MAX_METADATA_BYTES = 4000
"""It is small, since watchers are sent it with each change to the job."""
MAX_TEXT_BYTES = 100_000  # Linux refuses a single argument or variable above 128 KiB
MAX_ENV_BYTES = 1_000_000

_FLAGS = {
    "yes": True, "no": False, "true": True, "false": False, "on": True, "off": False,
    "1": True, "0": False,
}  # fmt: skip
_DRIVE_OR_SHARE = r"(?:[A-Za-z]:\\|\\\\\w)"
_QUOTATION_OR_PATH = re.compile(
    rf"""(?P<path>"{_DRIVE_OR_SHARE}[^"]*"|(?<![^\s=]){_DRIVE_OR_SHARE}[^\s'"]*)"""
    r"""|'[^']*'|"(?:\\.|[^"\\])*"|\\."""
)
_TAG = re.compile(r"[\w.:+=-]{1,64}")


def check_text(value: object, field: str, most_bytes: int = MAX_TEXT_BYTES) -> str:
    if not isinstance(value, str):
        raise invalid(field, f"must be text, not {value!r}. Put it in quotes.")
    if "\0" in value:
        raise invalid(field, "holds a NUL character. Remove it.")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise invalid(field, f"{value[:60]!r} is not valid UTF-8. Rename it.") from None
    if size > most_bytes:
        raise invalid(field, f"is over {most_bytes:,} bytes long. Move it into a file.")
    return value


def check_name(value: object, field: str) -> str:
    name = check_text(value, field)
    if not name.strip(" ."):
        raise invalid(field, f"{name!r} is empty or only dots. Give it a name.")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise invalid(field, f"{name[:30]!r}... is over {MAX_NAME_BYTES} bytes. Shorten it.")
    if name != name.strip():
        raise invalid(field, f"{name!r} starts or ends with a space. Remove it.")
    if bad := re.search(r"[/\x00-\x1f\x7f-\x9f]", name):
        raise invalid(field, f"{name!r} holds {bad[0]!r}, which names cannot. Remove it.")
    return name


@naming_field("tags")
def check_tag(tag: str) -> str:
    if not _TAG.fullmatch(tag):
        raise InvalidInput(f"tag {tag!r} is not valid. Use 1 to 64 letters, digits or . _ - : + =")
    return tag


def plain_int(value: Any) -> Any:
    """Returns the int that a value such as numpy's stands for, and any other value as it is."""
    if type(value).__name__ not in ("bool", "bool_"):  # numpy's has an __index__ in some releases
        with suppress(TypeError):
            return operator.index(value)
    return value


def check_whole(value: object, field: str, low: int, high: int) -> int:
    value = plain_int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        kind = type(value).__name__
        raise invalid(field, f"{value!r} must be a whole number. Give an int, not {kind}.")
    if not low <= value <= high:
        raise invalid(field, f"{value!r} must be a whole number from {low:,} to {high:,}.")
    return value


def check_seconds(value: object, field: str) -> float:
    value = plain_int(value)
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise invalid(field, f"{value!r} must be a number of seconds, 0 or more.")
    return float(value)


def check_choice(value: object, field: str, choices: Collection[str]) -> str:
    """Returns the choice that was meant, in any letter case and with a space, - or _ between its
    words.
    """
    typed = re.sub("[ _]", "-", check_text(value, field).strip().lower())
    for choice in choices:
        if choice.replace("_", "-") == typed:
            return choice
    remedy = suggestion(typed[:60], choices, f"Choose from {', '.join(choices)}.")
    raise invalid(field, f"{value!r} is not known. {remedy}")


def parse_whole(text: str, field: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,12}(\.00?)?", text.strip()):
        raise invalid(field, f"{text!r} must be a whole number.")
    return int(text.partition(".")[0])


def parse_flag(text: str, field: str) -> bool:
    return _FLAGS[check_choice(text, field, _FLAGS)]


def check_flag(value: object, field: str) -> bool:
    if not isinstance(value, bool):
        raise invalid(field, f"{value!r} must be True or False.")
    return value


def text_list(value: str | Iterable[str] | None, field: str) -> tuple[str, ...]:
    """Items given as a list, or in one string with commas."""
    if value is None:
        return ()
    texts = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    items = (item.strip() for text in texts for item in check_text(text, field).split(","))
    return tuple(filter(None, items))


def split_words(text: str) -> list[str]:
    """Splits text as a POSIX shell would, but leaves a path of Windows its backslashes."""

    def protected(found: re.Match[str]) -> str:
        return found[0].replace("\\", "\\\\") if found["path"] else found[0]

    return shlex.split(_QUOTATION_OR_PATH.sub(protected, text))


def parse_words(value: str | Iterable[str], field: str) -> tuple[str, ...]:
    """Words given as a list, or in one string that is split as a shell would split it."""
    try:
        return tuple(split_words(check_text(value, field)) if isinstance(value, str) else value)
    except ValueError:
        raise invalid(field, f"{value!r:.60} has a quote that is not closed. Close it.") from None


@naming_field("metadata")
def check_metadata(metadata: Mapping[str, str]) -> None:
    for key, value in metadata.items():
        if not check_text(key, "a key of metadata").strip() or "=" in key:
            raise InvalidInput(
                f"metadata key {key!r:.60} needs a character, and no '='. Rename it."
            )
        check_text(value, f"metadata {key!r:.60}")
    if sum(len(f"{key}={value}".encode()) for key, value in metadata.items()) > MAX_METADATA_BYTES:
        raise InvalidInput(
            f"metadata is over {MAX_METADATA_BYTES:,} bytes in all. Put the rest in a file, and "
            "give its path."
        )


@naming_field("env")
def check_env(env: Mapping[str, str]) -> None:
    for name, value in env.items():
        if not check_text(name, "a name in env") or "=" in name:
            raise InvalidInput(f"env name {name!r} is not valid. It needs a character, and no '='.")
        check_text(value, f"env {name!r}")
    if sum(len(f"{name}={value}".encode()) for name, value in env.items()) > MAX_ENV_BYTES:
        raise InvalidInput(f"env is over {MAX_ENV_BYTES:,} bytes in all. Move some into a file.")
