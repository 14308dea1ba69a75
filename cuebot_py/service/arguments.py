"""Checks the arguments that commands and queries have in common."""

import asyncio

from cuefarm.values.checks import check_text
from cuefarm.values.ranges import FrameRange


def optional_text(text: str | None, field: str) -> str | None:
    return None if text is None else check_text(text, field)


async def optional_frames(text: str | None) -> FrameRange | None:
    """Parses a range in a thread, since it may have many thousands of parts."""
    if text is None:
        return None
    return await asyncio.to_thread(FrameRange.parse, check_text(text, "frames"))
