"""Dataclasses to and from the protobuf messages that have the same field names.

Each class gets one function for each direction, compiled from its fields as a dataclass's own
methods are. Looping over the fields for every message took three times as long.
"""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from enum import Enum
from functools import partial
from typing import Any, TypeVar

from google.protobuf.message import Message

from cuefarm.errors import InvalidInput

_M = TypeVar("_M", bound=Message)
_T = TypeVar("_T")
_Convert = Callable[[Any], Any]


def encode(value: object, message_type: type[_M]) -> _M:
    return message_type(**_writer(typing.cast(type, type(value)))(value))


def decode(message: Message, cls: type[_T]) -> _T:
    return typing.cast(_T, _reader(typing.cast(type, cls))(message))


@functools.cache
def _writer(cls: type) -> _Convert:
    """Returns a function that gives a message's arguments.

    protobuf leaves out those that are None.
    """
    return _compile(cls, dict, 0, "None if item.{name} is None else {converted}")


@functools.cache
def _reader(cls: type) -> _Convert:
    return _compile(cls, cls, 1, "{converted} if item.HasField({name!r}) else None")


def _compile(cls: type, make: type, direction: int, if_optional: str) -> _Convert:
    names: dict[str, Any] = {"make": make}
    arguments = []
    for name, hint in typing.get_type_hints(cls).items():
        optional, value = isinstance(hint, types.UnionType), f"item.{name}"
        if convert := _converters(hint.__args__[0] if optional else hint)[direction]:
            names[f"convert_{name}"], value = convert, f"convert_{name}({value})"
        arguments.append(
            f"{name}={if_optional.format(name=name, converted=value) if optional else value}"
        )
    return typing.cast(_Convert, eval(f"lambda item: make({', '.join(arguments)})", names))


def _converters(hint: Any) -> tuple[_Convert | None, _Convert | None]:
    """Returns the functions that write and read a type. None leaves a value as it is."""
    container = typing.get_origin(hint)
    if container is dict:
        write, read = _converters(hint.__args__[1])
        return write and partial(_each_value, write), partial(_each_value, read)
    if container is Mapping:
        write, read = _converters(hint.__args__[1])
        return partial(_each_value, write), read and partial(_Lazy, read)
    if container in (tuple, list):
        write, read = _converters(hint.__args__[0])
        return write and partial(_each_item, list, write), partial(_each_item, container, read)
    if dataclasses.is_dataclass(hint) and isinstance(hint, type):
        return _writer(hint), _reader(hint)
    if hint is datetime:
        return datetime.timestamp, time_from
    if issubclass(hint, Enum):
        return str, hint
    return None, None


def time_from(seconds: float, field: str = "a value") -> datetime:
    try:
        return datetime.fromtimestamp(seconds, UTC)
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(f"{field} is not a time. Give seconds since 1970.") from None


def _each_value(convert: _Convert | None, items: Any) -> dict[str, Any]:
    # Sorted, because protobuf's maps come in no particular order.
    return {key: convert(items[key]) if convert else items[key] for key in sorted(items)}


def _each_item(container: Any, convert: _Convert | None, items: Any) -> Any:
    # Sliced, since iterating over a repeated field ends in an exception, which is slow.
    return container(map(convert, items[:]) if convert else items[:])


class _Lazy(Mapping[str, Any]):
    """A `Mapping` field whose values are decoded when they are asked for, which is seldom."""

    __slots__ = ("_convert", "_items")

    def __init__(self, convert: _Convert, items: Any) -> None:
        self._convert, self._items = convert, items

    def __getitem__(self, key: str) -> Any:
        if key not in self._items:  # or protobuf would add it
            raise KeyError(key)
        return self._convert(self._items[key])

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._items))

    def __len__(self) -> int:
        return len(self._items)
