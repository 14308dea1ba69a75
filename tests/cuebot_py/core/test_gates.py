"""Generated dependencies, against a model that works frame by frame."""

import graphlib

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import cuefarm
from cuebot_py.core.events import EatFrames, KillFrames, MarkFramesDone, RetryFrames
from cuebot_py.core.jobs import FrameState
from cuefarm.model.spec import DependencySpec
from cuefarm.values.ranges import FrameRange
from tests.support.rig import Rig

NAMES = "abc"
MOVES = {
    KillFrames: ("dead", {"waiting"}),
    EatFrames: ("eaten", {"waiting", "dead"}),
    MarkFramesDone: ("succeeded", {"waiting", "dead", "eaten"}),
    RetryFrames: ("waiting", {"dead", "eaten", "succeeded"}),
}
name = st.sampled_from(NAMES)
layer = st.fixed_dictionaries(
    {
        "frames": st.sampled_from(["1-6", "6-1", "1-6:3", "1,2,3,8,5,4"]),
        "chunk": st.sampled_from([1, 1, 2]),
        "sequential": st.booleans(),
    }
)
layers = st.fixed_dictionaries(dict.fromkeys(NAMES, layer))
some = st.sampled_from([None, None, "2", "1-3", "3,5"])
rules = st.one_of(
    st.builds(
        DependencySpec,
        layer=name,
        frames=some,
        on_layer=name,
        on_frames=some,
        when=st.just(when),
        offset=st.integers(-2, 1) if when == "each_frame" else st.just(0),
        on=st.sampled_from(["success", "success", "any"]),
    )
    for when in ("all", "any_frame", "each_frame")
)
commands = st.tuples(
    st.sampled_from([*MOVES]), name, st.sampled_from(["1", "2", "3", "1-3", "1-8"]), st.booleans()
)


def chunks_of(fields):
    frames = list(FrameRange.parse(fields["frames"]))
    return [frames[n : n + fields["chunk"]] for n in range(0, len(frames), fields["chunk"])]


def holding(chunks, text):
    return [n for n, c in enumerate(chunks) if not text or {*c} & {*FrameRange.parse(text)}]


def model_of(fields, specs):
    """For each frame, its conditions: each a rule, and the frames awaited."""
    chunks = {name: chunks_of(fields[name]) for name in NAMES}
    model = {(name, n): [] for name in NAMES for n in range(len(chunks[name]))}
    for name, n in model:
        if n and fields[name]["sequential"]:
            model[name, n].append((DependencySpec(), [(name, n - 1)]))
    for spec in specs:
        for n in holding(chunks[spec.layer], spec.frames):
            theirs = holding(chunks[spec.on_layer], spec.on_frames)
            if spec.when == "each_frame":
                partners = {frame + spec.offset for frame in chunks[spec.layer][n]}
                theirs = [m for m in theirs if partners & {*chunks[spec.on_layer][m]}]
            if theirs:
                model[spec.layer, n].append((spec, [(spec.on_layer, m) for m in theirs]))
    return model


def edges_of(model):
    return {frame: {f for _, awaited in model[frame] for f in awaited} for frame in model}


def all_can_run(model):
    done = set()

    def is_met(spec, awaited):
        return (any if spec.when == "any_frame" else all)(each in done for each in awaited)

    while ready := {f for f in model.keys() - done if all(is_met(*each) for each in model[f])}:
        done |= ready
    return len(done) == len(model)


def expected_states(model, decided):
    states = {}

    def standing(spec, awaited):
        failed = "waiting" if spec.on == "any" else "stranded"
        meaning = {"succeeded": "waiting", "eaten": "waiting", "dead": failed, "stranded": failed}
        theirs = {meaning.get(states[each], "depend") for each in awaited}
        return "waiting" if "waiting" in theirs and spec.when == "any_frame" else worst(theirs)

    def worst(standings):
        return max(standings, key=["waiting", "stranded", "depend"].index, default="waiting")

    for frame in graphlib.TopologicalSorter(edges_of(model)).static_order():
        own = decided.get(frame, "waiting")
        states[frame] = own if own != "waiting" else worst(standing(*x) for x in model[frame])
    return states


def dependants_of(model, frames):
    found, edges = set(), edges_of(model)
    while more := {frame for frame in model if edges[frame] & (frames | found)} - found:
        found |= more
    return found


def submitted(fields, specs):
    rig, job = Rig(), cuefarm.Job("job", user="ann")
    for name in NAMES:
        after = [cuefarm.Dependency(spec) for spec in specs if spec.layer == name]
        job.add_layer(name, "x {frames}", after=after, **fields[name])
    try:
        return rig, rig.submit(job=job)
    except cuefarm.InvalidInput as error:
        assume("matches none" not in str(error))
        raise


@settings(max_examples=150)
@given(layers, st.lists(rules, min_size=1, max_size=3))
def test_a_job_is_refused_as_a_cycle_exactly_if_some_frame_could_never_run(fields, specs):
    if all_can_run(model_of(fields, specs)):
        submitted(fields, specs)
    else:
        with pytest.raises(cuefarm.InvalidInput, match=r"cycle: '\w' waits for '\w'"):
            submitted(fields, specs)


@settings(max_examples=150)
@given(
    layers,
    st.lists(rules.filter(lambda r: r.layer > r.on_layer or r.offset < 0), min_size=1, max_size=3),
    st.lists(commands, min_size=2, max_size=6),
)
def test_frames_stand_as_the_model_says_after_any_commands(fields, specs, commands):
    model = model_of(fields, specs)
    try:
        expected_states(model, {})
    except graphlib.CycleError:
        assume(False)
    (rig, job_id), decided = submitted(fields, specs), {}
    for command, name, frames, with_dependants in commands:
        new, old = MOVES[command]
        named = {(name, n) for n in holding(chunks_of(fields[name]), frames)}
        moved = {frame for frame in named if decided.get(frame, "waiting") in old}
        if with_dependants := with_dependants and command is RetryFrames:
            moved |= {f for f in dependants_of(model, moved) if decided.get(f) in old - {"eaten"}}
        decided |= dict.fromkeys(moved, new)
        assert rig.wrangle(command, job_id, frames, name, with_dependants) == len(moved)
        job = rig.farm.jobs.get(job_id) or rig.job(job_id)
        found = {
            (layer.spec.name, n): FrameState(code).name.lower()
            for layer in job.layers
            for n, code in enumerate(layer.states)
        }
        assert found == expected_states(model, decided)
