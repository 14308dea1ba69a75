"""Turns a step's host requirements into a layer's fields."""

import math
from collections.abc import Iterator
from typing import Any

from cuefarm.errors import InvalidInput

_AMOUNTS = {
    "amount.worker.vcpu": ("cores", "{}"),
    "amount.worker.memory": ("memory", "{}M"),
    "amount.worker.gpu": ("gpus", "{}"),
    "amount.worker.gpu.memory": ("gpu_memory", "{}M"),
}
"""The field that books each amount, and how a number is written for it."""


def fields_for(requirements: Any) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for amount in requirements.amounts or ():
        name = amount.name.lower()
        if name not in _AMOUNTS:
            raise _unsupported(amount.name, f"Remove it. The farm books {', '.join(_AMOUNTS)}.")
        # A frame sees only the cards that it books, so it can be kept to a most of those.
        if amount.max is not None and name != "amount.worker.gpu":
            raise _unsupported(f"the max of {amount.name}", "Remove it, or use an attribute.")
        if amount.min:
            key, form = _AMOUNTS[name]
            fields[key] = form.format(math.ceil(amount.min))
    if tags := [tag for each in requirements.attributes or () for tag in _tags(each)]:
        fields["tags"] = tags
    return fields


def _tags(attribute: Any) -> Iterator[str]:
    """Yields the tags that a host needs. One such as a|b is met by either."""
    name = attribute.name.lower()
    choices = [*filter(None, [attribute.anyOf]), *([each] for each in attribute.allOf or ())]
    for values in ([value.lower() for value in each] for each in choices):
        if name == "attr.worker.os.family":
            if "linux" not in values:
                raise _unsupported(f"{name} {' or '.join(values)}", "Templates run only on Linux.")
        elif not (name == "attr.worker.cpu.arch" and "x86_64" in values):
            yield "|".join(f"{name.replace('attr.', '', 1)}={value}" for value in values)


def _unsupported(what: str, remedy: str) -> InvalidInput:
    return InvalidInput(f"the host requirement {what} is not supported. {remedy}")
