"""The requests that `stalls` sends. Each scenario takes one of the limits to its end."""

import socket
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import cuefarm
from benchmarks.harness import until
from benchmarks.hosts import ENDLESS
from cuefarm.authoring.dependency import After
from cuefarm.model.spec import MAX_COMMAND_BYTES, MAX_DEPENDENCIES, MAX_JOB_FRAMES, MAX_LAYERS
from cuefarm.values.ranges import MAX_FRAMES
from cuefarm.wire import farm_pb2 as pb

if TYPE_CHECKING:
    from benchmarks.stalls import Trial

Scenario = Callable[["Trial"], None]
Link = Callable[[cuefarm.Layer], After]

_LARGE_LAYERS = MAX_JOB_FRAMES // MAX_FRAMES
_RAN = 100_000
"""The frames that really run. A layer may have ten times as many, which would take minutes."""
_RUNNING = 4000
"""The frames of one job that run at once. Nothing but the size of the farm limits those."""


def _job(name: str, layers: int, link: Link = lambda previous: None, **fields: Any) -> cuefarm.Job:
    """Returns a paused job, each of whose layers waits for what `link` makes of the one before."""
    job = cuefarm.Job(name, user="bench", cwd="/", paused=True, after=fields.pop("after", None))
    previous = None
    for number in range(layers):
        after = link(previous) if previous else None
        previous = job.add_layer(f"l{number}", "render {frames}", after=after, **fields)
    return job


def _submit(trial: "Trial", what: str, job: cuefarm.Job) -> cuefarm.SubmittedJob:
    return trial.send("SubmitJob", what, lambda: trial.farm.submit(job))


def _wrangle(trial: "Trial", job: cuefarm.SubmittedJob, frames: str) -> None:
    """Takes all the job's frames through each state, by name and without."""
    trial.send("ParkFrames", "by range", lambda: job.park(frames=frames))
    trial.send("UnparkFrames", "of all", job.unpark)
    trial.send("KillFrames", "by range", lambda: job.kill(frames=frames))
    trial.send("RetryFrames", "by range, once finished", lambda: job.retry(frames=frames))
    trial.send("KillFrames", "of all", job.kill)
    trial.send("ListFailures", "of killed frames", job.failures)
    trial.send("EatFrames", "of all", job.eat)
    trial.send("MarkFramesDone", "by range", lambda: job.mark_done(frames=frames))
    trial.send("RetryFrames", "with dependants", lambda: job.retry(frames=frames, dependants=True))


def _look(trial: "Trial", job: cuefarm.SubmittedJob) -> None:
    trial.send("GetJob", "", job.info)
    trial.send("ExplainJob", "", job.why)
    trial.send("ListLayers", "", job.layers)
    trial.send("GetJobDetails", "", job.details)
    trial.send("ListPictures", "", job.pictures)
    trial.send("ListThumbnails", "", lambda: list(job.thumbnails()))
    trial.send("WatchFrames", "", lambda: next(job.watch()))


def many_layers(trial: "Trial") -> None:
    """2,000 layers of 10 frames, and a range of a million frames"""
    send, wide = trial.send, f"1-{trial.size(MAX_FRAMES)}"
    draft = _job("a", trial.size(MAX_LAYERS), frames="1-10", outputs="{frame}.exr")
    send("CheckJob", "", lambda: trial.farm.check(draft))
    job = _submit(trial, "", draft)
    _look(trial, job)
    send("ListFrames", "", job.frames)
    send("ListFrames", "by range", lambda: job.frames(frames=wide))
    send("ListAttempts", "by range", lambda: job.attempts(frames=wide))
    send("ListOutputs", "", job.outputs)
    send("EditJob", "of first", lambda: job.edit(first=wide))
    send("EditJob", "of first, interleaved", lambda: job.edit(first=f"{wide}:10"))
    reordered = f"2-{trial.size(MAX_FRAMES)},1"
    send("EditJob", "of frames", lambda: job.edit(layer="l0", frames=reordered))
    send("EditJob", "of tags", lambda: job.edit(tags="absent"))
    send("PauseJob", "to resume", job.resume)
    other = trial.farm.submit(_job("b", 1))
    send("AddDependencies", "by range", lambda: job.depend(cuefarm.after(other, frames=wide)))
    send("ResubmitJob", "", lambda: job.resubmit(paused=True))
    _wrangle(trial, job, wide)


def many_shapes(trial: "Trial") -> None:
    """2,000 layers that each ask for something else, and fit no host"""
    draft = cuefarm.Job("a", user="bench", cwd="/")
    for number in range(trial.size(MAX_LAYERS)):
        draft.add_layer(f"l{number}", "render", memory=f"{600_000 + number}M", gpus=1)
    trial.send("CheckJob", "", lambda: trial.farm.check(draft))
    job = _submit(trial, "", draft)
    trial.send("ExplainJob", "", job.why)
    trial.send("KillFrames", "", job.kill)


def linked_layers(trial: "Trial") -> None:
    """A chain of 2,000 layers, a job of as many that waits for it, and a loop of layers"""
    send, layers = trial.send, trial.size(MAX_LAYERS)
    chain = _submit(trial, "of a chain", _job("a", layers, lambda previous: previous))
    other = _submit(trial, "after a job", _job("b", layers, after=chain))
    _submit(trial, "with a rule for each layer", _job("c", layers, lambda previous: chain))
    send("MarkFramesDone", "of one frame", lambda: chain.mark_done(layer="l0", frames=1))
    send("ExplainJob", "", other.why)
    send("KillFrames", "that strands the chain", lambda: chain.kill(layer="l1"))
    send("MarkFramesDone", "of all", lambda: chain.mark_done(frames=1))
    send("RetryFrames", "with dependants", lambda: chain.retry(frames=1, dependants=True))
    turns = _job("d", 15, cuefarm.Layer.each_frame, frames=f"1-{trial.size(250)}")
    loop = trial.farm.submit(turns)
    back = loop.layer("l14").each_frame(-1)
    send("AddDependencies", "that closes a loop", lambda: loop.depend(back, layer="l0"))
    send("KillFrames", "that strands the loop", lambda: loop.kill(layer="l0", frames=1))


def many_rules(trial: "Trial") -> None:
    """10,000 dependencies, each of one frame on another"""
    send, count = trial.send, trial.size(MAX_DEPENDENCIES)
    draft = cuefarm.Job("a", user="bench", cwd="/", paused=True)
    first = draft.add_layer("a", "render {frame}", frames=f"1-{count}")
    rules = [cuefarm.after(first.frame(n), frames=n) for n in range(1, count + 1)]
    draft.add_layer("b", "render {frame}", frames=f"1-{count}", after=rules)
    job = _submit(trial, "", draft)
    send("MarkFramesDone", "of one frame", lambda: job.mark_done(layer="a", frames=1))
    send("ExplainJob", "", job.why)
    send("ListDependencies", "", job.dependencies)
    other = trial.farm.submit(_job("b", 1, frames=f"1-{count}"))
    theirs = [cuefarm.after(job.layer("a").frame(n), frames=n) for n in range(1, count + 1)]
    send("AddDependencies", "", lambda: other.depend(theirs))
    send("ReleaseDependency", "of all", other.satisfy)
    _wrangle(trial, job, f"1-{count}")


def many_frames(trial: "Trial") -> None:
    """Ten layers of a million frames, each waiting for the one before, frame by frame"""
    send, wide = trial.send, f"1-{trial.size(MAX_FRAMES)}"
    draft = _job("a", _LARGE_LAYERS, cuefarm.Layer.each_frame, frames=wide, outputs="{frame}.exr")
    job = _submit(trial, "", draft)
    _look(trial, job)
    send("ListFrames", "of one layer", lambda: job.frames(layer="l0"))
    send("ListOutputs", "of one layer", lambda: job.outputs(layer="l0"))
    send("MarkFramesDone", "of one frame", lambda: job.mark_done(layer="l0", frames=1))
    send("EditJob", "of first, interleaved", lambda: job.edit(first=f"{wide}:10"))
    _wrangle(trial, job, wide)
    sequences = _submit(
        trial, "of sequences", _job("b", _LARGE_LAYERS, frames=wide, sequential=True)
    )
    send("KillFrames", "that strands them", lambda: sequences.kill(frames=1))


def layers_and_frames(trial: "Trial") -> None:
    """2,000 layers of 5,000 frames, each waiting for the one before, frame by frame"""
    frames = f"1-{MAX_JOB_FRAMES // MAX_LAYERS}"
    draft = _job("a", trial.size(MAX_LAYERS), cuefarm.Layer.each_frame, frames=frames)
    job = _submit(trial, "", draft)
    trial.send("ExplainJob", "", job.why)
    trial.send("KillFrames", "of one frame", lambda: job.kill(layer="l0", frames=1))
    trial.send("KillFrames", "of all", job.kill)
    trial.send("RetryFrames", "of all, once finished", job.retry)


def scattered_frames(trial: "Trial") -> None:
    """Ten layers of a million interleaved frames"""
    scattered = f"1-{trial.size(MAX_FRAMES)}:10"
    trial.send(
        "SubmitJob",
        "of one layer, with its building",
        lambda: trial.farm.submit(_job("one", 1, frames=scattered)),
    )
    job = _submit(trial, "", _job("a", _LARGE_LAYERS, frames=scattered))
    _look(trial, job)
    every_other = f"1-{trial.size(MAX_FRAMES)}x2"
    trial.send("EatFrames", "of every other", lambda: job.eat(frames=every_other))
    trial.send("KillFrames", "by range", lambda: job.kill(frames=scattered))
    trial.send("RetryFrames", "by range, once finished", lambda: job.retry(frames=scattered))


def frames_that_ran(trial: "Trial") -> None:
    """A job of which 100,000 frames have run"""
    send, farm, wide = trial.send, trial.farm, f"1-{trial.size(_RAN)}"
    job = farm.submit(_job("a", 1, frames=wide))
    trial.hosts.pace("instant")
    job.resume()
    until(lambda: job.info().finished)
    job.pause()
    send("WatchJob", "", job.wait)
    _look(trial, job)
    send("ListFrames", "", job.frames)
    send("ListAttempts", "", job.attempts)
    send("ListHostAttempts", "", lambda: farm.host("host00000").attempts(ended=10**6))
    send("ListUsage", "", farm.usage)
    send("ListWaste", "", farm.waste)
    send("RetryFrames", "by range", lambda: job.retry(frames=wide))
    _wrangle(trial, job, wide)


def running_frames(trial: "Trial") -> None:
    """A job of 4,000 running frames"""
    count = trial.size(_RUNNING)
    job = trial.farm.submit(_job("a", 1, frames=f"1-{count}", cores=0.1, env={ENDLESS: "1"}))

    def send(call: str, request: Callable[[], object], running: int, parked: int) -> None:
        def has_settled() -> bool:
            info = job.info()
            return (info.frames["running"], info.frames_parked) == (running, parked)

        def settle() -> None:
            request()
            until(has_settled)

        trial.send(call, "until it has taken effect", settle)

    send("PauseJob", job.resume, count, 0)
    send("ParkFrames", job.park, count, count)
    trial.send("ExplainJob", "", job.why)
    send("UnparkFrames", job.unpark, count, 0)
    send("KillFrames", job.kill, 0, 0)


def long_texts(trial: "Trial") -> None:
    """Commands and variables that fill a request"""
    size = trial.size(MAX_COMMAND_BYTES) * 9 // 10
    env = {f"V{number:06}": "" for number in range(size // 10)}
    draft = cuefarm.Job("a", user="bench", cwd="/", env=env, paused=True)
    draft.add_layer("words", ["word"] * (size // 5) + ["{frame}"], frames="1-20", env=env)
    job = _submit(trial, "", draft)
    _look(trial, job)
    trial.send("EditJob", "", lambda: job.edit(priority=60, retries=1))
    trial.send("PauseJob", "to start it", job.resume)
    trial.send("Comment", "", lambda: job.comment("x" * trial.size(4000)))


def the_rest(trial: "Trial") -> None:
    """The calls whose requests have no size to speak of"""
    send, farm = trial.send, trial.farm
    host, gpu, stub = farm.host("host00001"), farm.gpu("host00001", 0), farm._stub
    requests: list[tuple[str, Callable[[], object]]] = [
        ("Ping", lambda: farm._connection.call(stub.Ping, pb.PingRequest())),
        ("GetRoute", lambda: farm._connection.call(stub.GetRoute, pb.Empty())),
        ("CreateSignInLink", farm.web),
        ("Watch", lambda: next(farm.watch())),
        ("LockHost", lambda: host.drain(now=True)),
        ("QuarantineHost", host.quarantine),
        ("ClearHost", host.clear),
        ("ReclaimHost", host.reclaim),
        ("RemoveHost", lambda: _refused(host.remove)),
        ("LockGpu", gpu.lock),
        ("ClearGpu", lambda: _refused(gpu.clear)),
        ("ChangeSettings", lambda: farm.limit("seats").set(seats=3)),
        ("DeleteSettings", farm.limit("seats").delete),
        ("CreateToken", lambda: farm.create_token("ann", "artist")),
        ("RevokeToken", lambda: farm.revoke_token("ann")),
        ("GetSettings", farm.settings),
        ("ListHistory", lambda: farm.history(10**6)),
        ("ListJobs", lambda: farm.jobs(all=True)),
        ("ListReadings", gpu.readings),
        ("ListSamples", farm.samples),
        ("ListHosts", farm.hosts),
        ("ListGpus", farm.gpus),
        ("ListPools", farm.pools),
        ("ListServices", farm.services),
        ("ListShows", farm.shows),
        ("ListLimits", farm.limits),
        ("ListTokens", farm.tokens),
        ("ListHostHealth", farm.host_health),
        ("ListForecasts", farm.forecast),
        ("ListTargets", farm.targets),
        ("TestTarget", lambda: _test_target(farm)),
        # It waits until it gives up on the simulated host, which has no logs.
        ("ReadLog", lambda: trial.short_frames.read_log("main", 1, 1)),
    ]
    for call, request in requests:
        send(call, "", request)


def _test_target(farm: cuefarm.Farm) -> None:
    """Has a message sent to a port of our own, on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (target := farm.target("closed")).set(url=f"http://127.0.0.1:{closed.getsockname()[1]}/")
        _refused(target.test)


def _refused(request: Callable[[], object]) -> None:
    """Sends a request that has to be refused, as some are for a sound, connected host."""
    with suppress(cuefarm.Refused):
        request()


SCENARIOS: dict[str, Scenario] = {
    "layers": many_layers,
    "shapes": many_shapes,
    "links": linked_layers,
    "rules": many_rules,
    "frames": many_frames,
    "both": layers_and_frames,
    "scattered": scattered_frames,
    "ran": frames_that_ran,
    "running": running_frames,
    "texts": long_texts,
    "rest": the_rest,
}
