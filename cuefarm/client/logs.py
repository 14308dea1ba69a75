"""Reading and following a frame's log, which the dispatcher fetches from the frame's host."""

import codecs
import time
from collections.abc import Iterator, Sequence
from typing import Protocol

from cuefarm.client.connection import Connection
from cuefarm.errors import NotFound
from cuefarm.model.records.frames import FrameInfo
from cuefarm.values.checks import check_whole
from cuefarm.wire import farm_pb2 as pb

_POLL_SECONDS = 0.2
_OPEN_STATES = ("waiting", "depend", "running", "held")


class _Job(Protocol):
    id: str

    def frames(self, *, layer: str | None, frames: int | None) -> list[FrameInfo]: ...


def most_telling(frames: Sequence[FrameInfo]) -> FrameInfo:
    """Returns the frame whose log someone most likely wants."""
    return min(frames, key=lambda f: (not f.attempts, f.state != "dead", f.state != "running"))


def read_log(
    connection: Connection,
    job: _Job,
    layer: str | None,
    number: int | None,
    attempt: int | None,
    follow: bool,
) -> Iterator[str]:
    frame = most_telling(job.frames(layer=layer, frames=number))
    last_only = attempt is not None or not follow
    attempt = (
        max(frame.attempts, 1) if attempt is None else check_whole(attempt, "attempt", 1, 10**9)
    )
    anything_read = False
    while True:
        if attempt <= frame.attempts:
            request = pb.ReadLogRequest(
                job=job.id, layer=frame.layer, frame=frame.frame, attempt=attempt
            )
            yield from _read_attempt(connection, request, follow)
            if last_only:
                return
            anything_read = True
            attempt += 1
        elif follow and frame.state in _OPEN_STATES:
            time.sleep(_POLL_SECONDS)
        elif anything_read:
            return
        else:
            had = f"has had only {frame.attempts}" if frame.attempts else "has not run"
            raise NotFound(
                f"There is no log of attempt {attempt}: frame {frame.frame} of layer "
                f"{frame.layer!r} {had}, and is {frame.state}."
            )
        [frame] = job.frames(layer=frame.layer, frames=frame.frame)


def _read_attempt(
    connection: Connection, request: pb.ReadLogRequest, follow: bool
) -> Iterator[str]:
    # Incremental, since a piece can end in the middle of a character.
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    while True:
        part = connection.call(connection.stub.ReadLog, request)
        waiting_helps = follow and not part.ended
        if part.HasField("unavailable") and not waiting_helps:
            if not part.data:
                raise NotFound(f"The log cannot be read: {part.unavailable}.")
            yield f"[cuefarm] Only the last lines can be shown: {part.unavailable}.\n"
            yield part.data.decode(errors="replace")
            return
        if part.data:
            request.offset += len(part.data)
            yield decoder.decode(part.data)
        elif waiting_helps:
            time.sleep(_POLL_SECONDS)
        else:
            yield decoder.decode(b"", final=True)
            return
