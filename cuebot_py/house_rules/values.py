"""Turns what a spec stores back into the values that a Python program would have given."""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

from cuefarm.errors import InvalidInput
from cuefarm.model.fields import Field, Form
from cuefarm.model.needs import AUTO_SHARE, BY_MEMORY
from cuefarm.values.units import MILLI, parse_cores, parse_duration, parse_size

_SIZE_UNITS = {"G": 1024, "M": 1}
_DURATION_UNITS = {"h": 3600, "m": 60, "s": 1}
_SHARE_WORDS = {BY_MEMORY: "memory", AUTO_SHARE: "auto"}


class Quantity(str):
    """A text such as "16G" or "2h", which compares with others by how much it stands for."""

    __slots__ = ("_amount_of",)
    _amount_of: Callable[[object], float]

    def __new__(cls, text: str, amount_of: Callable[[object], float]) -> Self:
        quantity = super().__new__(cls, text)
        quantity._amount_of = amount_of
        return quantity

    def __getnewargs__(self) -> tuple[Any, ...]:
        return str(self), self._amount_of

    def __hash__(self) -> int:
        return super().__hash__()

    def __eq__(self, other: object) -> bool:
        with suppress(InvalidInput):
            return self._amount_of(self) == self._amount_of(other)
        return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __lt__(self, other: object) -> bool:
        return self._amount_of(self) < self._amount_of(other)

    def __le__(self, other: object) -> bool:
        return self._amount_of(self) <= self._amount_of(other)

    def __gt__(self, other: object) -> bool:
        return self._amount_of(self) > self._amount_of(other)

    def __ge__(self, other: object) -> bool:
        return self._amount_of(self) >= self._amount_of(other)


def public_value(field: Field, stored: Mapping[str, Any]) -> Any:
    """Returns a field's value, given a spec's attributes. A list or a dict is a new one."""
    value = stored[field.attributes[0]]
    if field.key == "cores" and stored["whole_host"]:
        return Quantity("all", _millicores)
    if field.key == "gpu_share" and value in _SHARE_WORDS:
        return _SHARE_WORDS[value]
    if value is None:
        return field.default if field.choices else None
    if field.form is Form.SIZE:
        return Quantity(_exactly(value, _SIZE_UNITS), lambda size: parse_size(size, field.key))
    if field.form is Form.DURATION:
        text = _exactly(value, _DURATION_UNITS)
        return Quantity(text, lambda duration: parse_duration(duration, field.key))
    if "milli" in field.attributes[0]:
        return value / MILLI if value % MILLI else value // MILLI
    if field.parser and (field.choices or field.form is Form.FLAG):
        choices = field.choices or (True, False)
        return next(each for each in choices if field.parser(each, field.key) == value)
    return list(value) if isinstance(value, tuple) else plain(value)


def plain(value: Any) -> Any:
    """Returns a copy of a value without the policy's own classes, which the server cannot load."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return "".join(value) if isinstance(value, str) else value


def _exactly(amount: int, units: Mapping[str, int]) -> str:
    return next(f"{amount // size}{unit}" for unit, size in units.items() if amount % size == 0)


def _millicores(cores: object) -> float:
    if str(cores) == "all":
        return math.inf
    return parse_cores(cores) if cores else 0
