"""The limits on a check of pictures, and on what it sends."""

import asyncio

import numpy as np

from cuefarm.model.pictures import (
    MOST_THUMBNAIL_BYTES,
    MOST_THUMBNAIL_BYTES_PER_RESULT,
    Inspection,
    PictureFile,
)
from cuefarm.wire import agent_pb2 as pb
from rqd_py.dispatcher_stream import in_pieces
from rqd_py.pictures.checks import within_budget
from rqd_py.pictures.inspection import jpeg_of
from rqd_py.pictures.inspectors import Inspectors
from rqd_py.pictures.messages import Question
from tests.support.pictures import write_picture


def test_a_lack_of_memory_never_makes_a_sound_picture_bad(tmp_path):
    write_picture(tmp_path / "a.exr", np.random.default_rng(0).random((64, 8192, 4)))
    file = PictureFile(1, 0, str(tmp_path / "a.exr"))

    async def at_each_limit():
        inspectors = Inspectors()
        try:
            return [await inspectors.ask(Question(file, [], 60, mib)) for mib in range(1, 48)]
        finally:
            await inspectors.close()

    found = asyncio.run(at_each_limit())
    assert {each.problem for each in found} == {None}
    assert (found[0].detail, found[-1].detail) == ("the check needed over 1M of memory", None)


def test_even_noise_has_a_small_thumbnail():
    noise = np.random.default_rng(0).integers(0, 2, (160, 160, 3), np.uint8) * 255
    assert 0 < len(jpeg_of(noise)) <= MOST_THUMBNAIL_BYTES


def test_a_long_chunk_keeps_the_thumbnails_of_its_bad_pictures_and_a_spread_of_the_rest():
    found = [
        Inspection(n, 0, "nan" if n == 1999 else None, thumbnail=bytes(4000)) for n in range(2000)
    ]
    kept = [each.frame for each in within_budget(found) if each.thumbnail]
    assert len(kept) == MOST_THUMBNAIL_BYTES_PER_RESULT // 4000
    assert (kept[-1], max(np.diff(kept))) == (1999, 8)


def test_many_large_results_go_one_by_one_after_the_hello():
    pictures = pb.Inspections(items=[pb.Inspection(thumbnail=bytes(1 << 20))])
    results = [pb.Result(attempt_id=str(n), pictures=pictures) for n in range(5)]
    first, *others = in_pieces(pb.Report(hello=pb.Hello(name="a"), results=results))
    assert first == pb.Report(hello=pb.Hello(name="a"))
    assert others == [pb.Report(results=[each]) for each in results]
