from hypothesis import given
from hypothesis import strategies as st

from cuebot_py.core.chunks import Chunks
from cuefarm.model.spec import LayerSpec
from cuefarm.values.ranges import FrameRange
from cuefarm.values.templates import expand


def rendered_commands(rig, command, **layer):
    rig.join(cores=64)
    rig.submit(command.split(), **layer)
    return [" ".join(launch.command) for launch in rig.launched]


def test_the_last_chunk_ends_with_the_range(rig):
    commands = rendered_commands(rig, "{start} {end}", frames="1-72", chunk=10)
    assert commands[-2:] == ["61 70", "71 72"]


def test_a_chunk_from_start_to_end_never_spans_a_gap(rig):
    commands = rendered_commands(rig, "{start} {end}", frames="1,2,3,4,99", chunk=3)
    assert commands == ["1 3", "4 4", "99 99"]


def test_a_command_that_takes_a_range_gets_full_chunks(rig):
    assert rendered_commands(rig, "{frames}", frames="1,2,3,4,99", chunk=3) == ["1-3", "4,99"]


def test_a_command_that_takes_a_step_gets_stepped_chunks(rig):
    commands = rendered_commands(rig, "{start} {end} {step}", frames="1-9x2", chunk=3)
    assert commands == ["1 5 2", "7 9 2"]


@given(st.lists(st.integers(-20, 20), min_size=1, unique=True), st.integers(1, 6), st.booleans())
def test_every_frame_is_rendered_exactly_once(frames, size, takes_step):
    command = ("{start}", "{end}", "{step}" if takes_step else "1")
    chunks = Chunks(LayerSpec("main", command, chunk=size), FrameRange.of(frames))
    rendered = []
    for position in range(len(chunks)):
        start, end, step = map(int, expand(command, chunks[position], 0))
        rendered += range(start, end + 1, step)
        assert len(chunks[position]) <= size
        assert chunks.containing(FrameRange.of([end])).tolist() == [position]
    assert sorted(rendered) == sorted(frames)
