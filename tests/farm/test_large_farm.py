"""A large farm's listings and changes are read in a process of their own."""

from contextlib import ExitStack

import psutil

from cuebot_py.service.reader import _LARGE_FARM
from cuefarm.model.agent_messages import MAX_CARDS
from tests.support.scripted_host import ScriptedHost
from tests.support.waiting import is_alive, until
from tests.support.web import WebStudio

HOSTS = _LARGE_FARM // MAX_CARDS + 1


def readers_of(studio):
    family = psutil.Process(studio.server.process.pid).children(recursive=True)
    living = [each for each in family if is_alive(each.pid)]
    ours = [each for each in living if each.cmdline()[-1].endswith("reading_process")]
    return [each for each in ours if "python" in each.name()]


def test_a_large_farm_is_listed_and_watched_even_after_its_reader_is_killed(tmp_path):
    with WebStudio(tmp_path) as studio, ExitStack() as hosts:
        job = studio.submit("render", gpus=1)
        assert (len(studio.farm.jobs()), readers_of(studio)) == (1, [])
        for number in range(HOSTS):
            hosts.enter_context(ScriptedHost(studio, f"h{number}", cards=[24] * MAX_CARDS))

        watch = studio.farm.watch()
        snapshot = next(watch)
        assert (len(snapshot.hosts), len(snapshot.gpus)) == (HOSTS, HOSTS * MAX_CARDS)
        [booked] = [gpu for gpu in snapshot.gpus if gpu.frames]
        assert booked.frames[0].job_id == job.id
        assert [*snapshot.jobs] == [*studio.farm.jobs()]
        response, events = studio.api().events("events")
        with response:
            assert [each["id"] for each in next(events)[1]["jobs"]] == [job.id]
        job.pause()
        next(each for each in watch if [x.state for x in each.jobs] == ["paused"])

        [first] = readers_of(studio)
        first.kill()
        job.kill()
        next(each for each in watch if any(x.finished for x in each.jobs) or each.snapshot)
        until(lambda: not studio.farm.jobs())
        watch.close()
        [second] = readers_of(studio)
        studio.server.kill()
        until(lambda: not is_alive(second.pid))
