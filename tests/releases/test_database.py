"""A database that a release wrote opens whole under today's server, and its work goes on."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import cuefarm
from tests.releases.comparing import listings, losses, run_script
from tests.support.releases import TODAY
from tests.support.studio import Studio, gated, runs_of
from tests.support.waiting import number_in, until

pytestmark = pytest.mark.e2e

JOB_STATES = {"queued", "running", "paused", "succeeded", "failed", "killed"}
FRAME_STATES = {"waiting", "depend", "running", "held", "succeeded", "dead", "eaten"}


@pytest.fixture
def web():
    """A server for the webhook and a pool's Prometheus. It notes the paths that are posted to."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            server.posts.append(self.path)
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_it_lists_the_same_and_its_tokens_and_its_frames_go_on(release, tmp_path, web):
    with Studio(tmp_path, program=release.program) as studio:
        release.assert_runs_in(studio.server.process.pid)
        agent = fill(studio, release, web.url)
        before = timeless(listings(release, studio))
        assert_varied(before)

        studio.server.stop()
        studio.server.program = TODAY.program
        studio.server.start()  # which applies any migrations that the release lacked
        studio.farm.hosts()  # which waits for it
        TODAY.assert_runs_in(studio.server.process.pid)
        lost = losses(before, timeless(listings(TODAY, studio)))
        assert not lost, "\n".join(lost)

        assert_tokens_hold(studio)
        web.posts.clear()
        agent.program = TODAY.program
        agent.env["CUEFARM_CONFIG"] = str(tmp_path / "a.toml")
        agent.start()
        assert_work_goes_on(studio)
        assert set(until(lambda: web.posts)) == {"/secret"}  # which no listing shows


def fill(studio, release, url):
    """Leaves the agents stopped, so that nothing moves between two listings. Returns host a's."""
    agent = studio.add_agent("a", "--gpus", "RTX 4090:24G*4", program=release.program)
    spare = studio.add_agent("b", "--pool", "night", program=release.program)
    layer = "--name", "held", "--on-lost", "hold", "--pool", "default"
    studio.cli("run", *layer, "--", gated(), program=release.program)
    number_in(studio.folder / "pid.1")
    agent.keeper().kill()
    until(lambda: studio.farm.job("held").info().frames["held"])
    run_script(release, studio, "fill_farm", url)
    for each in (agent, spare):
        each.stop()
    until(lambda: studio.host_state("a") == "silent" and studio.host_state("b") != "up")
    return agent


def timeless(found):
    """Of the figures that move with the clock while frames run, keeps only that they are known."""
    for job in (*found["jobs"], *found["jobs --all"]):
        job["expected_at"] = bool(job["expected_at"])
    busy = {job["show"] for job in found["jobs"] if job["frames"]["running"]}
    shows = sorted({row["show"] for row in found["usage"]})
    return found | {
        "usage": [row for row in found["usage"] if row["show"] not in busy],
        "shows with usage": shows,
    }


def assert_varied(found):
    """Otherwise the comparison could pass for want of anything to lose."""
    jobs = found["jobs --all"]
    assert {job["state"] for job in jobs} == JOB_STATES
    assert {f["state"] for job in jobs for f in found[f"frames {job['name']}"]} == FRAME_STATES
    assert found["layers running"][0]["learned_memory_mib"]
    assert found["layers running"][0]["mean_seconds"]
    assert {each["satisfied"] for each in found["depend list queued"]} == {True, False}
    assert [token["name"] for token in found["token list"] if token["revoked_at"]] == ["gone"]
    assert all(found[f"{kind} list"] for kind in ("pool", "service", "show", "limit"))
    assert found["usage"]


def assert_tokens_hold(studio):
    with cuefarm.connect(config=studio.folder / "ann.toml") as farm:
        assert farm.job("killed").info().state == "killed"
        with pytest.raises(cuefarm.Unauthorized):
            farm.host("a").lock()
    with pytest.raises(cuefarm.Unauthorized, match="revoked"):
        cuefarm.connect(config=studio.folder / "gone.toml")


def assert_work_goes_on(studio):
    """This also shows what is stored and never listed, such as environments and folders."""
    farm, folder = studio.farm, studio.folder
    until(lambda: studio.host_state("a") == "up")
    assert (farm.job("held").frames()[0].state, runs_of(studio, 1)) == ("held", 1)
    (folder / "open").touch()
    farm.job("paused").resume()
    assert (farm.job("held").retry(frames="1"), farm.job("failed").retry()) == (1, 2)
    for name in ("running", "queued", "paused", "held", "failed"):
        assert farm.job(name).wait(60).state == "succeeded", name

    def ran(job):
        return [line.strip() for line in (folder / f"ran.{job}").read_text().splitlines()]

    beauty = [f"beauty {frame} j l" for frame in range(1, 6)]
    assert sorted(ran("running")) == beauty + [f"denoise {frame} j" for frame in range(1, 5)]
    assert {frame.attempts for frame in farm.job("running").frames()} == {1}
    assert ran("queued") == ["main 3", "main 2", "main 1"]
    assert sorted(ran("paused")) == ["sheet 1", "sheet 2"]
    assert len(list(folder.glob("out.*"))) == 6
    assert "\nframe 2\n" in "".join(farm.job("succeeded").log(frame=2))
    studio.assert_nothing_booked()
