"""A handle on a job that the farm has."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cuefarm.authoring.dependency import (
    After,
    AwaitableLayer,
    Dependency,
    dependency_specs,
    read_only,
)
from cuefarm.authoring.mistakes import mistakes_in_edit
from cuefarm.client.connection import RETRY_PAUSE, Connection
from cuefarm.client.handles import Handle, read_history
from cuefarm.client.logs import read_log
from cuefarm.errors import (
    InvalidInput,
    MistakeWarning,
    NeverFitsWarning,
    NotFound,
    PolicyWarning,
    Timeout,
    Unreachable,
)
from cuefarm.model.agent_messages import LOG_PART_BYTES
from cuefarm.model.pictures import PictureInfo, Thumbnail
from cuefarm.model.records.changes import JobChanges
from cuefarm.model.records.frames import AttemptInfo, Failure, FrameInfo, LogText, Output
from cuefarm.model.records.jobs import DependencyInfo, JobDetails, JobInfo, LayerInfo, Wait
from cuefarm.model.records.reports import HistoryEntry
from cuefarm.model.settings import setting_texts
from cuefarm.model.spec import DependencySpec
from cuefarm.model.spec_checks import check_dependencies
from cuefarm.values.checks import check_flag, check_seconds, check_text, check_whole, plain_int
from cuefarm.values.ranges import MAX_FRAME_NUMBER, Frames, range_text
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import decode, encode

_WATCH_SECONDS = 5.0


@read_only("Change it with the job's edit(layer=...).")
@dataclass(frozen=True, slots=True)
class SubmittedLayer(AwaitableLayer):
    """A layer of a submitted job, for other jobs to wait for."""

    job_id: str
    name: str

    def _dependency(self) -> Dependency:
        return Dependency(DependencySpec(on_job=self.job_id, on_layer=self.name))


_R = TypeVar("_R", FrameInfo, AttemptInfo, Output, PictureInfo, Thumbnail)


class SubmittedJob(Handle):
    """A job on the farm. Where a method takes `frames`, naming a frame selects its whole chunk."""

    id: str
    name: str

    def __init__(self, connection: Connection, id: str, name: str) -> None:
        super().__init__(connection, id=id, name=name)

    def __repr__(self) -> str:
        return f"<cuefarm.SubmittedJob {self.name!r} {self.id}>"

    def info(self) -> JobInfo:
        return decode(self._connection.call(self._stub.GetJob, pb.JobRequest(job=self.id)), JobInfo)

    def details(self) -> JobDetails:
        """Returns what `info` and `layers` leave out, such as its folder and its environment.

        Only its owner and admins are given the variables' values.
        """
        reply = self._connection.call(self._stub.GetJobDetails, pb.JobRequest(job=self.id))
        return decode(reply, JobDetails)

    def layers(self) -> list[LayerInfo]:
        request = pb.JobRequest(job=self.id)
        return self._connection.listing(self._stub.ListLayers, request, LayerInfo)

    def frames(self, *, layer: str | None = None, frames: Frames | None = None) -> list[FrameInfo]:
        request = self._selection(layer, frames)
        listed = self._connection.listing(self._stub.ListFrames, request, FrameInfo)
        return [*self._as_seen_here(listed, "log_path")]

    def attempts(
        self, *, layer: str | None = None, frames: Frames | None = None
    ) -> list[AttemptInfo]:
        request = self._selection(layer, frames)
        listed = self._connection.listing(self._stub.ListAttempts, request, AttemptInfo)
        return [*self._as_seen_here(listed, "log_path")]

    def outputs(self, *, layer: str | None = None, frames: Frames | None = None) -> list[Output]:
        """Lists the layers' `outputs`, filled in. The files need not exist yet."""
        request = self._selection(layer, frames)
        listed = self._connection.listing(self._stub.ListOutputs, request, Output)
        return [*self._as_seen_here(listed, "path")]

    def pictures(
        self, *, layer: str | None = None, frames: Frames | None = None, bad: bool = False
    ) -> list[PictureInfo]:
        """Lists the pictures that `check_pictures` has met so far, or only the `bad` ones.

        They go by layer, output and frame. Here a frame does not select the rest of its chunk.
        """
        request = pb.ListPicturesRequest(
            job=self.id, layer=_layer(layer), frames=_frames(frames), bad=check_flag(bad, "bad")
        )
        listed = self._connection.listing(self._stub.ListPictures, request, PictureInfo)
        return [*self._as_seen_here(listed, "path")]

    def thumbnails(
        self, *, layer: str | None = None, frames: Frames | None = None
    ) -> Iterator[Thumbnail]:
        """Yields the thumbnails of those `pictures` that have one, fetched as they are taken."""
        request = self._selection(layer, frames)
        pages = self._connection.stream(self._stub.ListThumbnails, request, None)
        decoded = (decode(item, Thumbnail) for page in pages for item in page.items)
        return self._as_seen_here(decoded, "path")

    def watch(self, *, reconnect: bool = True) -> Iterator[JobChanges]:
        """Yields the changes to this job's layers and frames, as `Farm.watch` does.

        It yields at least once a second.
        """
        request = pb.JobRequest(job=self.id)
        for message in self._connection.follow(self._stub.WatchFrames, request, reconnect):
            yield decode(message, JobChanges)

    def why(self) -> list[Wait]:
        """Says what the waiting and parked frames of each layer wait for."""
        reply = self._connection.call(self._stub.ExplainJob, pb.JobRequest(job=self.id))
        return [decode(item, Wait) for item in reply.items]

    def wait(self, timeout: float | None = None, progress: bool = False) -> JobInfo:
        """Returns once the job has succeeded, failed or been killed, whatever outages pass.

        Raises `Timeout` after `timeout` seconds. `progress` draws a bar on standard error.
        """
        seconds = math.inf if timeout is None else check_seconds(timeout, "timeout")
        with ExitStack() as stack:
            display = None
            if progress:
                from cuefarm.client.progress import JobProgress  # rich is slow to import

                display = stack.enter_context(JobProgress(self))
            for info in self._watch(seconds):
                if display:
                    display.show(info)
                if info and info.finished:
                    return info
        raise Timeout(f"Job {self.name!r} has not finished after {seconds:g} s. It carries on.")

    def log(
        self,
        *,
        layer: str | None = None,
        frame: int | None = None,
        attempt: int | None = None,
        follow: bool = False,
    ) -> Iterator[str]:
        """Yields a frame's log in pieces: that of its latest attempt, unless one is named.

        Of several matching frames it takes a failed one, else a running one, else the first.
        `follow` waits for more, through retries, until the frame has ended.
        """
        return read_log(self._connection, self, layer, plain_int(frame), attempt, follow)

    def read_log(
        self, layer: str, frame: int, attempt: int, *, offset: int = 0, length: int = LOG_PART_BYTES
    ) -> LogText:
        """Bytes from anywhere in a log, at most 512 KiB of them, and the log's size."""
        request = pb.ReadLogRequest(
            job=self.id,
            layer=_layer(layer) or "",
            frame=check_whole(frame, "frame", -MAX_FRAME_NUMBER, MAX_FRAME_NUMBER),
            attempt=check_whole(attempt, "attempt", 1, 10**9),
            offset=check_whole(offset, "offset", 0, 2**62),
            length=check_whole(length, "length", 0, LOG_PART_BYTES),
        )
        return decode(self._connection.call(self._stub.ReadLog, request), LogText)

    def pause(self, *, layer: str | None = None) -> None:
        """Starts no more frames. Running ones go on."""
        self._set_paused(layer, True)

    def resume(self, *, layer: str | None = None) -> None:
        self._set_paused(layer, False)

    def park(self, *, layer: str | None = None, frames: Frames | None = None) -> int:
        """Freezes running frames, which frees their cores and cards. Returns how many.

        Unless `frames` are given, nothing more starts until `unpark`. A frame that cannot be
        parked is requeued without spending a retry, and `history` says why.
        """
        return self._wrangle(self._stub.ParkFrames, layer, frames)

    def unpark(self, *, layer: str | None = None, frames: Frames | None = None) -> int:
        """Lets what `park` froze go on, once its hosts have room. Returns how many frames.

        Parking and pausing are separate: neither this nor `resume` undoes the other.
        """
        return self._wrangle(self._stub.UnparkFrames, layer, frames)

    def kill(self, *, layer: str | None = None, frames: Frames | None = None) -> int:
        """Makes waiting and running frames dead. Returns how many."""
        return self._wrangle(self._stub.KillFrames, layer, frames)

    def retry(
        self,
        *,
        layer: str | None = None,
        frames: Frames | None = None,
        cause: str | None = None,
        dependants: bool = False,
    ) -> int:
        """Runs the dead frames again, or the given `frames` in any state. Returns how many.

        `cause` is the id of one of `failures()`. `dependants` also redoes what depends on them.
        """
        if cause is None:
            return self._wrangle(self._stub.RetryFrames, layer, frames, dependants)
        if frames is not None:
            raise InvalidInput("A cause already names its frames. Drop one or the other.")
        named = {each.name for each in self.layers() if layer in (None, each.name, each.group)}
        groups = [each for each in self.failures() if each.id == cause and each.layer in named]
        if not groups:
            raise no_such_cause(cause)
        return sum(
            self.retry(layer=g.layer, frames=g.frames, dependants=dependants) for g in groups
        )

    def mark_done(self, *, layer: str | None = None, frames: Frames | None = None) -> int:
        """Counts the dead frames, or the given `frames`, as succeeded. Returns how many."""
        return self._wrangle(self._stub.MarkFramesDone, layer, frames)

    def edit(self, *, layer: str | None = None, **fields: object) -> None:
        """Changes fields of the job, or of its layers, for frames that start from now on."""
        edits = setting_texts(fields)
        request = pb.EditJobRequest(job=self.id, layer=_layer(layer), edits=edits)
        for message in mistakes_in_edit(edits):
            warnings.warn(message, MistakeWarning, stacklevel=2)
        if changes := self._connection.command(self._stub.EditJob, request).policy_changes:
            warnings.warn(changes, PolicyWarning, stacklevel=2)

    def resubmit(self, *, paused: bool = False) -> "SubmittedJob":
        """Submits a copy of the job as it now stands, but for its pauses, which give a warning.

        With `paused`, the whole copy is paused.
        """
        request = pb.JobCommand(job=self.id, paused=check_flag(paused, "paused"))
        loses_pause = not paused and (
            self.info().state == "paused" or any(layer.paused for layer in self.layers())
        )
        receipt = self._connection.command(self._stub.ResubmitJob, request)
        if loses_pause:
            warnings.warn(
                f"Job {self.name!r} is paused, in whole or in part, but the pause was not copied. "
                "Pause the copy, or resubmit with --paused (paused=True in Python).",
                MistakeWarning,
                stacklevel=2,
            )
        return from_receipt(self._connection, receipt, self.name)

    def failures(self) -> list[Failure]:
        """Lists the dead frames by cause, the commonest first."""
        return self._connection.listing(
            self._stub.ListFailures, pb.JobRequest(job=self.id), Failure
        )

    def layer(self, name: str) -> SubmittedLayer:
        return SubmittedLayer(self.id, check_text(name, "layer"))

    def dependencies(self) -> list[DependencyInfo]:
        request = pb.JobRequest(job=self.id)
        return self._connection.listing(self._stub.ListDependencies, request, DependencyInfo)

    def depend(self, after: After, *, layer: str | None = None) -> None:
        """Makes the job, or one layer, wait. Frames that are running go on."""
        add_dependencies(self, dependency_specs(after, _layer(layer)))

    def satisfy(self, number: int | None = None) -> None:
        """Counts one of `dependencies()`, or all, as met."""
        self._release(number, drop=False)

    def drop(self, number: int | None = None) -> None:
        """Removes one of `dependencies()`, or all."""
        self._release(number, drop=True)

    def comment(self, text: str) -> None:
        request = pb.CommentRequest(job=self.id, text=check_text(text, "comment"))
        self._connection.command(self._stub.Comment, request)

    def history(self, count: int = 100) -> list[HistoryEntry]:
        return read_history(self._connection, count, job=self.id)

    def eat(self, *, layer: str | None = None, frames: Frames | None = None) -> int:
        """Gives up the dead frames, or the given `frames` unless done. Returns how many."""
        return self._wrangle(self._stub.EatFrames, layer, frames)

    def _dependency(self) -> Dependency:
        return Dependency(DependencySpec(on_job=self.id))

    def _as_seen_here(self, records: Iterable[_R], key: str) -> Iterator[_R]:
        """Returns the records with one of their paths mapped for this machine."""

        paths = self._connection.paths

        def mapped(record: _R) -> _R:
            path = getattr(record, key)
            changes: dict[str, Any] = {key: path and paths.mapped(path)}
            return replace(record, **changes)

        return map(mapped, records) if paths else iter(records)

    def _selection(self, layer: str | None, frames: Frames | None) -> pb.ListFramesRequest:
        return pb.ListFramesRequest(job=self.id, layer=_layer(layer), frames=_frames(frames))

    def _release(self, number: int | None, drop: bool) -> None:
        number = None if number is None else check_whole(number, "number", 1, 10**9)
        request = pb.ReleaseDependencyRequest(job=self.id, number=number, drop=drop)
        self._connection.command(self._stub.ReleaseDependency, request)

    def _watch(self, seconds: float) -> Iterator[JobInfo | None]:
        """Yields the job at each change and every few seconds, or None while the farm is away."""
        deadline = time.monotonic() + seconds
        request = pb.JobRequest(job=self.id)
        while True:
            # Even a timeout of 0 gets one look.
            allowed = min(_WATCH_SECONDS, max(deadline - time.monotonic(), 0.25))
            message = None
            with suppress(Unreachable):
                for message in self._connection.stream(self._stub.WatchJob, request, allowed):
                    yield decode(message, JobInfo)
            if time.monotonic() >= deadline:
                return
            if message is None:
                yield None
                time.sleep(RETRY_PAUSE)

    def _set_paused(self, layer: str | None, paused: bool) -> None:
        request = pb.PauseJobRequest(job=self.id, layer=_layer(layer), paused=paused)
        self._connection.command(self._stub.PauseJob, request)

    def _wrangle(
        self,
        method: Callable[..., pb.Receipt],
        layer: str | None,
        frames: Frames | None,
        dependants: bool = False,
    ) -> int:
        request = pb.FramesRequest(
            job=self.id, layer=_layer(layer), frames=_frames(frames), dependants=bool(dependants)
        )
        return self._connection.command(method, request).frames


def add_dependencies(job: SubmittedJob, specs: Sequence[DependencySpec]) -> None:
    """Adds all of these dependencies to a job, or none."""
    check_dependencies(specs)
    listed = [encode(spec, pb.DependencySpec) for spec in specs]
    request = pb.AddDependenciesRequest(job=job.id, dependencies=listed)
    job._connection.command(job._stub.AddDependencies, request)


def no_such_cause(cause: str) -> NotFound:
    return NotFound(f"No dead frame has cause {cause!r}. `cuefarm failures` lists them.")


def from_receipt(
    connection: Connection, receipt: pb.Receipt, name: str, depth: int = 1
) -> SubmittedJob:
    """Returns the job that a receipt names, and gives its warnings.

    `depth` is how many calls below the user's own this is.
    """
    for wait in receipt.warnings:
        message = f"Layer {wait.layer!r} is queued, but cannot start. {wait.reason}"
        warnings.warn(message, NeverFitsWarning, stacklevel=2 + depth)
    return SubmittedJob(connection, receipt.job_id, receipt.job_name or name)


def _layer(layer: str | None) -> str | None:
    return None if layer is None else check_text(layer, "layer")


def _frames(frames: Frames | None) -> str | None:
    return None if frames is None else check_text(range_text(frames), "frames")
