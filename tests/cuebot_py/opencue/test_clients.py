"""OpenCue's unmodified clients, against real processes."""

import getpass
from pathlib import Path

import pytest

from tests.cuefarm.opencue.test_job_spec import job, layer, spec
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


def test_pyoutline_launches_and_waits_and_its_frames_run_pinned_and_in_order(opencue):
    studio = opencue.studio
    studio.add_agent("a", "--gpus", "RTX:24G,A40:48G")
    name, log_dir = opencue.script("submitter.py", studio.folder).split()[-2:]
    assert name == f"film-s01-{getpass.getuser()}_night_render"
    assert studio.farm.job(name).info().state == "succeeded"

    notes = [line.split() for line in (studio.folder / "notes").read_text().splitlines()]
    at = {" ".join(words[:3]): index for index, words in enumerate(notes)}
    cards = {(words[1], *words[3:]) for words in notes if words[0] == "start" and words[3:]}
    assert cards == {("beauty", "1"), ("chunked", "0,1")}
    ends = [at[f"end beauty {frame}"] for frame in range(1, 5)]
    for frame, end in enumerate(ends, 1):
        assert at[f"end sim {frame}"] < at[f"start beauty {frame}"]
        assert end < min(at["start movie 1"], at[f"start chunked {'1-2' if frame < 3 else '3-4'}"])
        assert frame == 4 or end < at[f"start previous {frame + 1}"]
        assert ends[0] < at[f"start first {frame}"]
        assert min(ends) < at[f"start any {frame}"]
    assert "rendering 0003-chunked" in Path(log_dir, f"{name}.0003-chunked.rqlog").read_text()


def test_pycue_finds_searches_edits_retries_eats_and_kills(opencue):
    studio = opencue.studio
    studio.add_agent("a", "--gpus", "RTX:24G*2")
    opencue.script("wrangler.py", studio.folder)
    assert [each.state for each in studio.farm.jobs(all=True)] == ["killed", "killed"]
    assert {entry.user for entry in studio.farm.history() if entry.kind == "command"} == {
        "opencue wrangler at 127.0.0.1"
    }


def test_cueman_and_cueadmin_print_and_change_what_the_farm_has(opencue):
    studio, user = opencue.studio, getpass.getuser()
    studio.add_agent("a", "--gpus", "RTX:24G*2")
    busy = layer("beauty", cmd="sleep 600", range="1-3", gpus=1, cores="2.0")
    submitted = opencue.submit(spec(job(busy), user=user))
    until(lambda: submitted.info().frames["running"] == 2)

    def rows(*command):
        return [line.split() for line in opencue.run(*command).splitlines()]

    name = submitted.name
    assert [row[:3] for row in rows("cueman", "-lf", name)[2:4]] == [
        ["0001-beauty", "RUNNING", "a/2.00/1"],
        ["0002-beauty", "RUNNING", "a/2.00/1"],
    ]
    assert ["waiting", "(ready):", "1"] in rows("cueman", "-info", name)
    assert [row[:2] for row in rows("cueman", "-lp", name)[1:]] == [["a", "2.00"]] * 2
    assert "16.0 64.0G [ 12.00 / 63.5G ]" in " ".join(rows("cueadmin", "-lh")[1])
    assert rows("cueadmin", "-lji")[1][:6] == [name, "film", "2", "4.00", "1", "1"]
    assert rows("cueadmin", "-la")[1][:5] == ["local.general", "general", "4.00", "12.00", "16.0"]
    assert rows("cueadmin", "-ls")[1] == ["film", "True", "4.00", "2", "1", "1"]
    opencue.run("cueadmin", "-force", "-lock", "-host", "a")
    assert studio.farm.host("a").info().locked
    opencue.run("cueman", "-force", "-reorder", name, "3", "FIRST")
    assert submitted.layers()[0].first == "3,1,2"
    opencue.run("cueman", "-pause", name)
    assert submitted.info().state == "paused"
    opencue.run("cueman", "-force", "-term", name)
    assert submitted.wait(60).state == "killed"


def test_the_calls_of_cueguis_menus_do_what_they_say(opencue):
    studio = opencue.studio
    studio.add_agent("a")
    studio.cli("limit", "set", "nuke", "--seats", "5")
    beauty = layer("beauty", cmd="sleep 600", range="1-2", limits="<limit>nuke</limit>")
    both = job(beauty, layer("comp", cmd="true", range="1-8"), paused=True)
    opencue.script("menus.py", opencue.submit(spec(both, user=getpass.getuser())).name)


def test_cueadmin_makes_shows_pools_and_subscriptions(opencue):
    farm = opencue.studio.farm
    opencue.studio.add_agent("a")

    def admin(*arguments):
        return opencue.run("cueadmin", "-force", *arguments)

    admin("-create-show", "film")
    admin("-create-alloc", "local", "night", "night")
    admin("-transfer", "local.general", "local.night")
    assert farm.host("a").info().pool == "night"
    admin("-create-sub", "film", "local.night", "10", "20")
    admin("-size", "film", "local.night", "1500")
    assert [(s.name, s.pool, s.cores, s.max_cores) for s in farm.shows()] == [
        ("film", "night", 15, 20)
    ]
    for listing in (admin("-lb", "film"), admin("-lba", "local.night")):
        assert listing.splitlines()[-1].split()[:4] == ["local.night", "film", "15.0", "20.0"]
    admin("-delete-sub", "film", "local.night")
    admin("-move", "local.general", "-host", "a")
    admin("-delete-alloc", "local.night")
    admin("-delete-show", "film")
    assert (farm.shows(), [pool.name for pool in farm.pools()]) == ([], ["default"])


def test_a_job_with_dead_frames_is_pending_until_its_name_is_used_again(opencue):
    opencue.studio.add_agent("a")

    def launch(command):
        text = spec(
            job(layer("beauty", cmd=command, range="1"), maxretries=0), user=getpass.getuser()
        )
        (submitted := opencue.submit(text)).wait(60)
        return submitted

    failed = launch("false")
    failed.pause()
    assert opencue.script("pending.py", failed.name).split() == [failed.id, "paused"]
    assert opencue.script("pending.py", launch("true").name).split() == []
