"""What ends leaves no cycles, and old objects are scanned only when the heap outgrows the farm."""

import asyncio
import gc
import sys
import weakref

import pytest

import cuefarm
from cuebot_py.core.jobs import Job, Layer
from cuebot_py.dispatch.agent_streams import AgentStream
from cuebot_py.startup import garbage_collection
from cuefarm.errors import NotReady
from tests.support.rig import Rig


@pytest.fixture(autouse=True)
def _no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.unfreeze()
    gc.enable()


def jobs_and_layers():
    return sum(type(each) in (Job, Layer) for each in gc.get_objects())


def test_a_finished_job_is_freed_without_the_collector():
    rig, before = Rig(check=False), jobs_and_layers()
    rig.join("a", cards=[24])
    job = cuefarm.Job("shot", user="ann", cwd="/show")
    render = job.add_layer("render", "render", frames="1-3", gpus=1)
    job.add_layer("comp", "comp", frames="1-3", after=render.each_frame())
    rig.submit(job=job)
    assert jobs_and_layers() == before + 3
    rig.finish_all()
    rig.pass_time(1)
    assert jobs_and_layers() == before


def test_a_dismissed_stream_is_freed_without_the_collector():
    async def dismiss():
        stream = AgentStream(1, "a")
        stream.send(NotReady("Dial again."))
        try:
            await stream.next_orders()
        except NotReady:
            return weakref.ref(stream)

    assert asyncio.run(dismiss())() is None


class Knot:
    def __init__(self):
        self.itself = self


@pytest.mark.parametrize("farm_grows_too", [True, False])
def test_old_garbage_goes_once_the_heap_outgrows_the_farm(monkeypatch, farm_grows_too):
    monkeypatch.setattr(garbage_collection, "_YOUNG_SECONDS", 0)
    size, counted = 0, asyncio.Event()

    def farm_size():
        counted.set()
        return size

    async def next_count():
        counted.clear()
        await counted.wait()

    async def is_collected():
        nonlocal size
        collecting = asyncio.create_task(garbage_collection.collect_in_small_steps(farm_size))
        await next_count()
        knot = Knot()
        await next_count()
        is_alive, knot = weakref.ref(knot), None
        _growth = [object() for _ in range(sys.getallocatedblocks())]
        size = 10_000 * farm_grows_too
        await next_count()
        collecting.cancel()
        return not is_alive()

    assert asyncio.run(is_collected()) is not farm_grows_too


@pytest.mark.parametrize(
    ("costly_seconds", "garbage", "skipped"), [(1e-9, False, 9), (1e-9, True, 0), (60, False, 0)]
)
def test_only_a_costly_scan_that_finds_nothing_lets_others_be_skipped(
    monkeypatch, costly_seconds, garbage, skipped
):
    monkeypatch.setattr(garbage_collection, "_COSTLY_SECONDS", costly_seconds)
    gc.collect(0)
    _alive = [[] for _ in range(10_000)]
    if garbage:
        Knot()
    assert garbage_collection._collect_young() == skipped
