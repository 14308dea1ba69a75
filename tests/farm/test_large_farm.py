"""A large farm's listings and changes are read in a process of their own."""

from contextlib import ExitStack, contextmanager

import grpc
import psutil

from cuebot_py.service.reader import _LARGE_FARM
from cuefarm.model.agent_messages import MAX_CARDS
from cuefarm.wire import farm_pb2, farm_pb2_grpc
from cuefarm.wire.transport import call_metadata
from tests.support.scripted_host import ScriptedHost
from tests.support.waiting import is_alive, until
from tests.support.web import WebStudio

HOSTS = _LARGE_FARM // MAX_CARDS + 1


def readers_of(studio):
    family = psutil.Process(studio.server.process.pid).children(recursive=True)
    living = [each for each in family if is_alive(each.pid)]
    ours = [each for each in living if each.cmdline()[-1].endswith("reading_process")]
    return [each for each in ours if "python" in each.name()]


def the_reader_of(studio):
    """Lists the jobs until a process does it."""
    [reader] = until(lambda: (studio.farm.jobs(), readers_of(studio))[1])
    return reader


@contextmanager
def many_hosts(studio):
    with ExitStack() as hosts:
        for number in range(HOSTS):
            hosts.enter_context(ScriptedHost(studio, f"h{number}", cards=[24] * MAX_CARDS))
        yield


def test_a_large_farm_is_listed_and_watched_even_after_its_reader_is_killed(tmp_path):
    with WebStudio(tmp_path) as studio, ExitStack() as hosts:
        job = studio.submit("render", gpus=1)
        assert (len(studio.farm.jobs()), readers_of(studio)) == (1, [])
        hosts.enter_context(many_hosts(studio))

        watch = studio.farm.watch()
        snapshot = next(watch)
        assert (len(snapshot.hosts), len(snapshot.gpus)) == (HOSTS, HOSTS * MAX_CARDS)
        [booked] = [gpu for gpu in snapshot.gpus if gpu.frames]
        assert booked.frames[0].job_id == job.id
        assert [*snapshot.jobs] == [*studio.farm.jobs()]
        response, events = studio.api().events("events")
        with response:
            assert [each["id"] for each in next(events)[1]["jobs"]] == [job.id]
        response, events = studio.api().events("events?hosts=true")
        with response:
            assert len(next(events)[1]["gpus"]) == HOSTS * MAX_CARDS
        job.pause()
        next(each for each in watch if [x.state for x in each.jobs] == ["paused"])

        [first] = readers_of(studio)
        first.kill()
        job.kill()
        next(each for each in watch if any(x.finished for x in each.jobs) or each.snapshot)
        until(lambda: not studio.farm.jobs())
        watch.close()
        second = the_reader_of(studio)
        assert [each.id for each in studio.farm.jobs(all=True)] == [job.id]
        studio.server.kill()
        until(lambda: not is_alive(second.pid))


def test_a_frozen_reader_holds_up_no_other_query_and_no_stop(studio):
    with many_hosts(studio), grpc.insecure_channel(studio.address) as channel:
        listing, metadata = farm_pb2_grpc.FarmStub(channel).ListJobs, call_metadata(studio.token)
        reader, server = the_reader_of(studio), psutil.Process(studio.server.process.pid)
        reader.suspend()
        before = server.num_fds()
        calls = [listing(farm_pb2.ListJobsRequest(), metadata=metadata) for _ in range(40)]
        until(lambda: server.num_fds() > before + 3)
        assert len(studio.farm.hosts()) == HOSTS
        assert studio.server.stop() == 0
        until(lambda: all(call.done() for call in calls) and not is_alive(reader.pid))
