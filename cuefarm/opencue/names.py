"""What OpenCue calls jobs, layers and frames, their ids, and where it keeps their logs."""

import re

from cuefarm.errors import InvalidInput, NotFound

_PART_DIGITS = 8
_POSITION_BITS = 21


def plain_name(text: str, what: str) -> str:
    """Returns the name of a shot or a layer as OpenCue spells it."""
    name = text.strip().lower().replace("-", "_")
    if not re.fullmatch(r"[\w.]{3,}", name, re.ASCII):
        raise InvalidInput(f"{what} {text!r} must be three or more letters, digits, _ or dots.")
    return name


def job_name(text: str, show: str, shot: str, user: str) -> str:
    prefix = f"{show}-{shot}-{user}".lower()
    own = re.sub("_+", "_", text.strip().lower().removeprefix(prefix)).replace("-", "_")
    if len(own) < 3:
        raise InvalidInput(f"job name {text!r} is too short. Use three characters or more.")
    return f"{prefix}_{own.lstrip('_')}"


def frame_name(number: int, layer: str) -> str:
    return f"{number:04}-{layer}"


def split_frame_name(name: str) -> tuple[int, str]:
    if not (match := re.fullmatch(r"(-?\d{1,9})-(.+)", name, re.ASCII)):
        raise InvalidInput(f"{name!r} is not a frame's name. Write it like 0007-beauty.")
    return int(match[1]), match[2]


def part_id(job_id: str, index: int, position: int | None = None) -> str:
    """Returns the id of a layer, or of one of its frames.

    It can be read back, so none is stored.
    """
    part = (index + 1) << _POSITION_BITS | (0 if position is None else position + 1)
    return f"{job_id[:-_PART_DIGITS]}{part:08x}"


def split_part_id(id: str) -> tuple[str, int, int | None]:
    """Returns the start of the job's id, the layer's index, and the frame's position."""
    if not re.fullmatch(r"[0-9a-f]{32}", digits := id.lower().replace("-", "")):
        raise NotFound(f"Nothing has the id {id[:60]!r}.")
    index, position = divmod(int(digits[-_PART_DIGITS:], 16), 1 << _POSITION_BITS)
    return digits[:-_PART_DIGITS], index - 1, position - 1 if position else None


def log_folder(show: str, shot: str | None, job: str, job_id: str) -> str:
    """Returns the folder of an OpenCue job's logs, below the log root."""
    return f"{show}/{shot or 'none'}/logs/{job}--{job_id}"


def log_file(job: str, frame: str) -> str:
    return f"{job}.{frame}.rqlog"
