"""Works out edits that are relative to what each job or layer has, such as +10, x2 or +nuke."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import cuefarm
from cuefarm.values.units import parse_duration, parse_size
from cuegui_py.verbs.fields import booked_mib, listed, plain

ADVICE = "+2, -2G and x1.5 change an amount, and +a, -b a list."
LISTS = {"tags": "tags", "gpu_model": "gpu_models", "notify": "notify"}
"""The attribute of a record that has each list."""

_Record = cuefarm.JobInfo | cuefarm.LayerInfo
_CHANGE = re.compile(r"([-+x*])\s*(\S.*)")


class _Amount(NamedTuple):
    """How one field's amount is got from a record, read as it is typed, and written."""

    of: Callable[[Any], float | None]
    read: Callable[[str, str], float]
    write: Callable[[float], str]


def _number(text: str, key: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        raise cuefarm.InvalidInput(
            f"{key} cannot be changed by {text!r}. Write it like +10, -10 or x2.", field=key
        )
    return float(text)


def _rounded(unit: str = "") -> Callable[[float], str]:
    return lambda value: f"{math.floor(value + 0.5)}{unit}"


_AMOUNTS = {
    "priority": _Amount(lambda job: job.priority, _number, _rounded()),
    "max_cores": _Amount(lambda job: job.max_cores, _number, plain),
    "max_gpus": _Amount(lambda job: job.max_gpus, _number, plain),
    "cores": _Amount(lambda x: None if x.whole_host else x.cores or 1, _number, plain),
    "memory": _Amount(booked_mib, parse_size, _rounded("M")),
    "gpus": _Amount(lambda layer: layer.gpus, _number, plain),
    "gpu_share": _Amount(lambda layer: layer.gpu_share or None, _number, plain),
    "gpu_memory": _Amount(lambda layer: layer.gpu_memory_mib, parse_size, _rounded("M")),
    "retries": _Amount(lambda layer: layer.retries, _number, _rounded()),
    "timeout": _Amount(lambda layer: layer.timeout_seconds, parse_duration, _rounded("s")),
    "log_timeout": _Amount(lambda layer: layer.log_timeout_seconds, parse_duration, _rounded("s")),
}


def is_relative(key: str, text: str) -> bool:
    if key in LISTS:
        return any(item[0] in "+-" for item in listed(text))
    return key in _AMOUNTS and bool(_CHANGE.fullmatch(text))


def resolved(record: _Record, values: Mapping[str, str]) -> dict[str, str]:
    """Returns a form's values as the farm takes them for this record."""
    result = {}
    for key, text in values.items():
        if not is_relative(key, text):
            result[key] = text.removeprefix("=") if key in _AMOUNTS else text
        elif key in LISTS:
            result[key] = _changed_list(getattr(record, LISTS[key]), key, text)
        else:
            result[key] = _changed_amount(record, key, text)
    return result


def _changed_amount(record: _Record, key: str, text: str) -> str:
    amount, sign, operand = _AMOUNTS[key], text[0], text[1:].strip()
    if (now := amount.of(record)) is None:
        raise cuefarm.InvalidInput(
            f"{key} of {record.name} has no amount to change. Give it one outright.", field=key
        )
    if sign in "x*":
        new = now * _number(operand, key)
    else:
        new = now + amount.read(operand, key) * (1 if sign == "+" else -1)
    if new < 0 and key != "priority":
        raise cuefarm.InvalidInput(
            f"{key} of {record.name} would fall below 0. Take less away.", field=key
        )
    return amount.write(new)


def _changed_list(now: tuple[str, ...], key: str, text: str) -> str:
    items = dict.fromkeys(now)
    for item in listed(text):
        if item[0] == "+":
            items[item[1:].strip()] = None
        elif item[0] == "-":
            items.pop(item[1:].strip(), None)
        else:
            raise cuefarm.InvalidInput(
                f"{key} has both changes and the plain {item!r}. Write +{item} to add it.",
                field=key,
            )
    return ", ".join(items)
