"""Dataclasses to and from the protobuf messages that have the same field names."""

import dataclasses
import functools
import types
import typing
from collections.abc import Callable
from datetime import UTC, datetime
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import Message

_M = TypeVar("_M", bound=Message)
_T = TypeVar("_T")
_Convert = Callable[[Any], Any]


class _Field(NamedTuple):
    name: str
    optional: bool
    encode: _Convert
    decode: _Convert


def encode(value: object, message_type: type[_M]) -> _M:
    return message_type(**_as_arguments(value))


def decode(message: Message, cls: type[_T]) -> _T:
    return cls(
        **{
            name: None if optional and not message.HasField(name) else read(getattr(message, name))
            for name, optional, _, read in _fields(typing.cast(type, cls))
        }
    )


def _as_arguments(value: object) -> dict[str, Any]:
    return {
        name: write(item)
        for name, _, write, _ in _fields(typing.cast(type, type(value)))
        if (item := getattr(value, name)) is not None
    }


@functools.cache
def _fields(cls: type) -> tuple[_Field, ...]:
    fields = []
    for name, hint in typing.get_type_hints(cls).items():
        optional = isinstance(hint, types.UnionType)
        fields.append(_Field(name, optional, *_converters(hint.__args__[0] if optional else hint)))
    return tuple(fields)


def _converters(hint: Any) -> tuple[_Convert, _Convert]:
    container = typing.get_origin(hint)
    if container is dict:
        write, read = _converters(hint.__args__[1])
        return (
            lambda items: {key: write(item) for key, item in items.items()},
            # Sorted, because protobuf's maps come in no particular order.
            lambda items: {key: read(items[key]) for key in sorted(items)},
        )
    if container in (tuple, list):
        write, read = _converters(hint.__args__[0])
        return lambda items: list(map(write, items)), lambda items: container(map(read, items))
    if dataclasses.is_dataclass(hint) and isinstance(hint, type):
        return _as_arguments, lambda message: decode(message, hint)
    if hint is datetime:
        return datetime.timestamp, lambda seconds: datetime.fromtimestamp(seconds, UTC)
    if issubclass(hint, Enum):
        return str, hint
    return hint, hint
