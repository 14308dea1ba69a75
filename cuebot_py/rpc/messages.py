"""Decodes the fields of requests, and encodes listings in pages."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Iterable
from datetime import date, datetime
from typing import Any, TypeVar

from google.protobuf.message import Message

from cuefarm.errors import InvalidInput
from cuefarm.values.checks import check_text
from cuefarm.wire.codec import encode, time_from

_M = TypeVar("_M", bound=Message)

_PAGE_SIZE = 1000


async def pages(
    records: Iterable[object], page_type: Callable[..., _M], item_type: type[Message]
) -> AsyncIterator[_M]:
    """Encodes the records in a thread, a page at a time, so that the event loop stays free."""
    messages = (encode(record, item_type) for record in records)
    while page := await asyncio.to_thread(lambda: list(itertools.islice(messages, _PAGE_SIZE))):
        yield page_type(items=page)


def optional(request: Any, field: str) -> Any:
    """Returns the field's value, or None if it is absent."""
    return getattr(request, field) if request.HasField(field) else None


def selection(request: Any) -> tuple[str, str | None, str | None]:
    """Returns the job, the layer and the frames that a request names."""
    return request.job, optional(request, "layer"), optional(request, "frames")


def optional_time(request: Any, field: str) -> datetime | None:
    seconds = optional(request, field)
    return None if seconds is None else time_from(seconds, field)


def optional_day(request: Any, field: str) -> date | None:
    if not request.HasField(field):
        return None
    text = check_text(getattr(request, field), field)
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise InvalidInput(f"{field} {text!r} is not a day. Write it like 2030-01-31.") from None
