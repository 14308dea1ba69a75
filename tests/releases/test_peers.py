"""A release's clients and agents work against today's server, and today's against a release's."""

import functools
import json
import re
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.releases.comparing import run_script
from tests.support.nvml import FakeDriver
from tests.support.postgres import Postgres
from tests.support.studio import CUEFARM, Studio, run_cli
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

# A client tries ten times a second at most, and gives up on mere silence after 3 seconds.
MORE_TRIES_THAN_SILENCE_GETS = 40


@pytest.fixture(scope="module")
def client(sides):
    return sides[0]


@pytest.fixture(scope="module")
def mixed(sides, tmp_path_factory, nvml_library):
    """A server of one version. Host `a` has scripted cards, and an agent of the other."""
    (client, server), folder = sides, tmp_path_factory.mktemp("mixed")
    with Studio(folder, program=server.program) as studio:
        studio.driver = FakeDriver(nvml_library, folder / "fake.nvml", 2)
        agent = studio.add_agent(driver=studio.driver, program=client.program)
        server.assert_runs_in(studio.server.process.pid)
        client.assert_runs_in(agent.process.pid)
        yield studio


def test_a_program_submits_follows_and_wrangles_and_its_errors_keep_their_class(client, mixed):
    run_script(client, mixed, "ordinary_day", mixed.config_for("vic", "viewer"))
    states = {job.name: job.state for job in mixed.farm.jobs(all=True)}
    assert {"shot": "succeeded", "broken": "succeeded", "huge": "killed"}.items() <= states.items()


def test_the_commands_submit_follow_and_wrangle(client, mixed):
    cli = functools.partial(mixed.cli, program=client.program)
    command = "echo frame {frame}; test {frame} = 1 -o -e mended"
    options = "--name", "typed", "--frames", "1-3", "--retries", "0", "--paused"
    job_id = cli("run", *options, "--", command).stdout.strip()
    assert "paused" in json.loads(cli("why", "typed", "--json").stdout)[0]["reason"]
    cli("resume", "typed")
    cli("wait", "typed", status=1)
    assert "\nframe 2\n" in cli("logs", "typed", "--frame", "2").stdout
    (mixed.folder / "mended").touch()
    cli("eat", "typed", "--frames", "3")
    cli("retry", "typed")
    cli("wait", job_id)
    frames = json.loads(cli("frames", "typed", "--json").stdout)
    assert [(each["state"], each["attempts"], each["host"]) for each in frames] == [
        ("succeeded", 1, "a"),
        ("succeeded", 2, "a"),
        ("eaten", 1, "a"),
    ]
    assert "no-such-job" in cli("kill", "no-such-job", status=1).stderr
    assert "no-such-way" in cli("pool", "set", "x", "--policy", "no-such-way", status=2).stderr

    watching = [*client.program, "watch"]
    with subprocess.Popen(watching, env=mixed.env, stdout=subprocess.PIPE) as watch:
        try:
            changes = map(json.loads, watch.stdout)
            assert next(changes)["snapshot"]
            client.assert_runs_in(watch.pid)
            job = mixed.submit(["true"], name="watched")
            assert any(told["id"] == job.id for each in changes for told in each["jobs"])
        finally:
            watch.kill()
    job.wait(60)


def test_the_agent_reports_its_cards_pins_frames_and_stops_them(mixed):
    cards = mixed.driver.cards
    offered = [(gpu.uuid, gpu.model, gpu.state) for gpu in mixed.farm.gpus()]
    assert offered == [(card.uuid, card.name, "ok") for card in cards]
    cards[1].temperature, cards[1].power_w = 77, 310
    mixed.driver.apply()
    until(lambda: (gpu := mixed.farm.gpus()[1]).temperature_c == 77 and gpu.power_w == 310)

    frame, lines = mixed.run("echo $CUDA_VISIBLE_DEVICES; exit 5", gpus=1)
    assert (frame.exit_code, tuple(lines)) == (5, frame.gpus)
    assert frame.run_seconds
    assert frame.max_memory_mib

    job = mixed.submit("touch began; exec sleep 600", gpus=0.5)
    until((mixed.folder / "began").exists)
    job.kill()
    assert (job.wait(60).state, job.frames()[0].exit_code) == ("killed", -15)
    mixed.assert_nothing_booked()


def test_a_client_rides_out_a_dispatcher_that_is_not_ready(sides, tmp_path):
    client, server = sides
    with Postgres() as postgres:
        options = {"env": {"CUEFARM_DATABASE": postgres.url}, "program": server.program}
        with Studio(tmp_path, "--metrics", "127.0.0.1:0", **options) as studio:
            job, standby = studio.submit(["true"]), studio.add_standby()
            options = {"env": {"CUEFARM_ADDRESS": standby.address}, "program": client.program}
            enough = refusals_by(standby) + MORE_TRIES_THAN_SILENCE_GETS
            with ThreadPoolExecutor() as threads:
                asking = threads.submit(studio.cli, "jobs", "--json", **options)
                until(lambda: asking.done() or refusals_by(standby) >= enough)
                assert not asking.done(), asking.result()
                studio.server.stop()
                assert [each["id"] for each in json.loads(asking.result().stdout)] == [job.id]


def refusals_by(server):
    url = re.search(r"http://\S+/metrics", server.output())[0]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
        counts = re.findall(r"^cuefarm_calls_refused_total\S* (\S+)", reply.read().decode(), re.M)
    return sum(map(float, counts))


def test_a_server_that_cannot_park_says_so(release, tmp_path):
    if "park" in run_cli("--help", program=release.program).stdout.split():
        pytest.skip("this release parks frames")
    with Studio(tmp_path, program=release.program) as studio:
        studio.submit(["true"])
        for command in (["park", "job"], ["unpark", "job"], ["run", "--no-parkable", "--", "true"]):
            done = subprocess.run(
                [*CUEFARM, *command], env=studio.env, capture_output=True, text=True
            )
            assert (bool(done.returncode), "Upgrade" in done.stderr) == (True, True), done.stderr
            print(done.stderr)
        assert "cannot be edited" in studio.cli("edit", "job", "--no-parkable", status=2).stderr
        assert [job.name for job in studio.farm.jobs()] == ["job"]
        assert " yes " in studio.cli("pool", "set", "default", "--preempt", "yes").stdout


def test_a_wish_for_warnings_about_pictures_keeps_no_job_from_running(mixed):
    options = "--name", "warned", "--outputs", "a.png", "--progress-pattern", "(.*)%", "--wait"
    done = mixed.cli("run", *options, "--check-pictures", "warn", "--", "true")
    if "too old" not in done.stderr:
        assert [each.checked for each in mixed.farm.job("warned").pictures()] == [False]
