"""Frames that follow each other in a slot, with what their layer's setup left running."""

import os
import shlex
import signal
import sys
from pathlib import Path

import psutil
import pytest

import cuefarm
from tests.support import nvml
from tests.support.parking import (
    assert_nothing_left,
    await_line,
    hasty_keeper,
    log_of,
    on_card,
    park,
    unpark,
)
from tests.support.studio import Studio, gated, processes_of
from tests.support.waiting import is_alive, number_in, until

SERVE = "sleep 1000 & echo $! >> servers; echo SERVER=$! >> $CUE_ENV"
USE = "kill -0 $SERVER && echo {frame} $SERVER >> used"
TEAR_DOWN = "kill -0 $SERVER && echo $SERVER >> closed"
SLOT = {"setup": SERVE, "teardown": TEAR_DOWN, "cores": "all"}


@pytest.fixture(scope="module", params=[[], ["--no-cgroups"]], ids=["cgroups", "no cgroups"])
def host(request, tmp_path_factory):
    with Studio(tmp_path_factory.mktemp("slots")) as studio:
        studio.add_agent("a", *request.param)
        yield studio


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def servers_by_frame(folder):
    return {int(frame): int(pid) for frame, pid in map(str.split, lines(folder / "used"))}


def log(job, frame):
    return Path(job.frames()[frame - 1].log_path).read_text()


def test_one_setup_serves_every_frame_and_the_job_ends_after_the_teardown(host, tmp_path):
    setup = f"echo loading $CUE_LAYER$CUE_IFRAME; dirname $CUE_ENV > folder; {SERVE}"
    fields = SLOT | {"setup": setup, "teardown": f"sleep 0.3; echo bye; {TEAR_DOWN}"}
    job = host.submit(f"echo drawn {{frame}}; {USE}", cwd=tmp_path, frames="1-5", **fields)
    assert job.wait(60).state == "succeeded"
    [server] = lines(tmp_path / "servers")
    assert servers_by_frame(tmp_path) == dict.fromkeys(range(1, 6), int(server))
    assert lines(tmp_path / "closed") == [server]
    printed = [[x for x in log(job, n).splitlines() if x[0] != "["] for n in (1, 2, 5)]
    assert printed == [["loading main", "drawn 1"], ["drawn 2"], ["drawn 5", "bye"]]
    assert not Path(lines(tmp_path / "folder")[0]).exists()
    assert_nothing_left(host)
    until(lambda: not any(host.folder.glob("*/agent/spool/*")))


def test_what_a_frame_leaves_running_is_ended_and_the_server_is_not(host, tmp_path):
    earlier_gone = "for pid in $(cat left); do kill -0 $pid && exit 1; done"
    command = f"{earlier_gone}; sleep 1000 & echo $! > left; setsid sleep 1000 & echo $! >> left"
    job = host.submit(f"{command}; {USE}", cwd=tmp_path, frames="1-3", retries=0, **SLOT)
    assert job.wait(60).state == "succeeded"
    assert len(lines(tmp_path / "servers")) == 1
    assert_nothing_left(host)


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ("echo no licence; exit 3", "its setup exited with code 3"),
        (["no-such-program"], "its setup failed: the command 'no-such-program' was not found"),
        ("echo export A=1 > $CUE_ENV", "line 1 that its setup wrote to $CUE_ENV is 'export A=1'"),
        ("sleep 1000", "it ran past its timeout of 1 s"),
    ],
)
def test_a_setup_that_fails_says_why_and_the_command_does_not_run(shared, setup, reason):
    frame, printed = shared.run("echo drawn", setup=setup, timeout="1s")
    assert (frame.state, frame.reason[: len(reason)]) == ("dead", reason)
    assert "drawn" not in printed
    assert_nothing_left(shared)


def test_a_failed_setup_is_charged_to_one_frame_with_its_log(host, tmp_path):
    setup = f"if mkdir once; then sleep 1000 & echo no licence; exit 3; fi; {SERVE}"
    fields = SLOT | {"setup": setup, "teardown": "echo >> closed; seq 100"}
    job = host.submit(USE, cwd=tmp_path, frames="1-3", **fields)
    assert job.wait(60).state == "succeeded"
    [failed] = [attempt for attempt in job.attempts() if attempt.outcome != "succeeded"]
    assert "no licence" in Path(failed.log_path).read_text()
    assert (len(lines(tmp_path / "servers")), len(lines(tmp_path / "closed"))) == (1, 2)
    assert_nothing_left(host)


@pytest.mark.parametrize("setup", [SERVE, f"sleep 1000 & {SERVE}"], ids=["alone", "one of two"])
def test_a_dead_server_gets_a_new_slot_and_costs_no_retry(host, tmp_path, setup):
    kill = "kill $SERVER; while kill -0 $SERVER; do sleep 0.01; done"
    command = f"{USE} || exit 1; if [ {{frame}} = 2 ]; then {kill}; fi"
    job = host.submit(command, cwd=tmp_path, frames="1-4", retries=0, **SLOT | {"setup": setup})
    assert job.wait(60).state == "succeeded"
    first, second = map(int, lines(tmp_path / "servers"))
    assert servers_by_frame(tmp_path) == {1: first, 2: first, 3: second, 4: second}
    assert "a process that its setup left running was ended by signal 15" in log(job, 2)


def test_a_helper_of_the_setup_may_end_while_the_server_stays(host, tmp_path):
    setup = f"(until [ -e go ]; do sleep 0.01; done) & echo HELPER=$! > $CUE_ENV; {SERVE}"
    command = f"touch go; while kill -0 $HELPER; do sleep 0.01; done; {USE}"
    job = host.submit(command, cwd=tmp_path, frames="1-3", **SLOT | {"setup": setup})
    assert job.wait(60).state == "succeeded"
    assert len(lines(tmp_path / "servers")) == 1


def test_a_killed_frame_takes_its_slot_with_it_and_the_next_gets_a_new_one(host, tmp_path):
    job = host.submit(gated(USE), cwd=tmp_path, frames="1-3", **SLOT)
    (tmp_path / "open.1").touch()
    number_in(tmp_path / "pid.2")
    job.kill(frames="2")
    until(lambda: job.frames()[1].state == "dead")
    first = lines(tmp_path / "servers")[0]
    assert (is_alive(int(first)), lines(tmp_path / "closed")) == (False, [first])
    (tmp_path / "open").touch()
    job.wait(60)
    assert servers_by_frame(tmp_path) == {1: int(first), 3: int(lines(tmp_path / "servers")[1])}
    assert_nothing_left(host)


def test_work_that_should_go_first_gets_the_host_once_the_slot_has_closed(host, tmp_path):
    fields = SLOT | {"teardown": f"sleep 0.3; {TEAR_DOWN}"}
    job = host.submit(gated(USE), cwd=tmp_path, frames="1-3", **fields)
    number_in(tmp_path / "pid.1")
    urgent = cuefarm.Job("urgent", cwd=tmp_path, priority=90)
    urgent.add_layer("main", "! kill -0 $(cat closed) && cp used seen", cores="all", retries=0)
    urgent = host.farm.submit(urgent)
    (tmp_path / "open").touch()
    assert (urgent.wait(60).state, job.wait(60).state) == ("succeeded", "succeeded")
    first, second = lines(tmp_path / "servers")
    assert (lines(tmp_path / "seen"), lines(tmp_path / "closed")) == (
        [f"1 {first}"],
        [first, second],
    )


def test_the_slot_of_a_paused_job_closes(host, tmp_path):
    job = host.submit(gated(USE), cwd=tmp_path, frames="1-2", **SLOT)
    number_in(tmp_path / "pid.1")
    job.pause()
    (tmp_path / "open").touch()
    until(lambda: job.frames()[0].state == "succeeded")
    assert lines(tmp_path / "closed") == lines(tmp_path / "servers")
    assert_nothing_left(host)
    job.kill()


def test_frames_that_wait_for_each_other_stay_in_one_slot(shared, tmp_path):
    job = shared.submit(USE, cwd=tmp_path, frames="1-4", sequential=True, setup=SERVE)
    assert job.wait(60).state == "succeeded"
    assert len(lines(tmp_path / "servers")) == 1


def test_each_frame_is_charged_with_the_servers_work_for_it_alone(host, tmp_path):
    spin = "import time\nwhile time.process_time() < 0.5: pass"
    work = f"{shlex.join([sys.executable, '-c', spin])}; touch done"
    setup = f"(until [ -e go ]; do sleep 0.05; done; {work}; exec sleep 1000) &"
    command = "if [ {frame} = 2 ]; then touch go; until [ -e done ]; do sleep 0.05; done; fi"
    job = host.submit(command, cwd=tmp_path, frames="1-3", setup=setup, cores="all")
    job.wait(60)
    assert [attempt.cpu_seconds >= 0.5 for attempt in job.attempts()] == [False, True, False]


def test_patterns_are_searched_in_what_the_server_prints(shared, tmp_path):
    answer = '[ $n = 2 ] && echo "ERROR in $n" || echo "$n/4"; echo > answers'
    setup = f"mkfifo asks answers; (while read n < asks; do {answer}; done) &"
    patterns = {"fail_pattern": "^ERROR", "progress_pattern": r"(\d)/(\d)"}
    command = "echo {frame} > asks; cat answers"
    fields = {"setup": setup, "teardown": "rm asks answers; echo bye", "cores": "all", **patterns}
    job = shared.submit(command, cwd=tmp_path, frames="1-4", retries=0, **fields)
    job.wait(60)
    reasons = [None, "its fail_pattern matched: ERROR in 2", None, None]
    assert [frame.reason for frame in job.frames()] == reasons
    assert ("3/4" in log(job, 3), "4/4" in log(job, 4), "bye" in log(job, 4)) == (True,) * 3


def test_the_variables_file_is_read_as_people_write_it(shared):
    text = r"\357\273\277# note\r\nA=1 = 2\r\n\n  B=\nCUE_LAYER=other\nA2=$HOME"
    setup = f"printf '{text}' > $CUE_ENV"
    _, printed = shared.run('echo "[$A] [${B-unset}] $CUE_LAYER $A2"', setup=setup)
    assert printed == ["[1 = 2] [] main $HOME"]


def test_a_skipped_frame_runs_no_setup(shared, tmp_path):
    (tmp_path / "1.png").write_text("old")
    fields = {"outputs": "{frame}.png", "skip_existing": True, **SLOT}
    job = shared.submit(USE, cwd=tmp_path, **fields)
    assert job.wait(60).state == "succeeded"
    assert [path.name for path in tmp_path.iterdir()] == ["1.png"]


def test_a_teardown_that_fails_is_logged_and_fails_no_frame(shared):
    job = shared.submit("true", teardown="exit 4")
    assert job.wait(60).state == "succeeded"
    assert "The teardown failed: it exited with code 4." in log_of(job)


def test_the_command_line_takes_both_and_refuses_a_frame_in_them(shared):
    options = "--setup", "echo A=warm > $CUE_ENV", "--teardown", "echo bye"
    job_id = shared.cli("run", "--wait", *options, "--", "sh", "-c", "echo $A").stdout.strip()
    assert {"warm", "bye"} <= {*shared.cli("logs", job_id).stdout.splitlines()}
    refusal = shared.cli("run", "--setup", "load {frame}", "--", "true", status=2).stderr
    assert "runs once for many" in refusal


def test_a_slot_outlives_the_dispatcher_and_the_agent_in_a_frame_and_between_two(studio):
    agent, folder = studio.add_agent(), studio.folder
    job = studio.submit(gated(USE), frames="1-6", gpus=0, **SLOT)
    for frame, daemon, is_between in [
        (1, studio.server, True),
        (2, agent, True),
        (3, studio.server, False),
        (4, agent, False),
    ]:
        number_in(folder / f"pid.{frame}")
        daemon.kill()
        if is_between:
            (folder / f"open.{frame}").touch()
            until(lambda: any(b'slot_open": true' in x.read_bytes() for x in spool_of(agent)))
        daemon.start()
        (folder / f"open.{frame}").touch()
    (folder / "open").touch()
    assert job.wait(90).state == "succeeded"
    assert len(lines(folder / "used")) == 6
    assert len(lines(folder / "servers")) == len(lines(folder / "closed")) == 1
    assert_nothing_left(studio)


def test_a_slot_waits_only_so_long_for_its_agent_and_for_its_teardown(studio):
    with hasty_keeper(studio, slot_run__IDLE_SECONDS=0.5, slot_run__TEARDOWN_SECONDS=0.5):
        agent = studio.add_agent()
        job = studio.submit(gated(USE), frames="1-2", **SLOT | {"teardown": "sleep 1000"})
        number_in(studio.folder / "pid.1")
        agent.stop()
        (studio.folder / "open").touch()
        until(lambda: not (processes_of(str(studio.folder)) or agent.keeper()))
        agent.start()
        until(lambda: job.frames()[0].state == "succeeded")
        assert "The teardown is ended, after 0.5 s." in log(job, 1)


def spool_of(agent):
    return [*(agent.data / "agent/spool").iterdir()]


@pytest.mark.parametrize("options", [[], ["--no-cgroups"]])
def test_the_next_keeper_ends_the_slots_of_one_that_was_killed(studio, options):
    agent, folder = studio.add_agent("a", "--cores", "2", *options), studio.folder
    setup = f"dirname $CUE_ENV >> folders; {SERVE}"
    job = studio.submit(gated(USE), frames="1-4", setup=setup)
    number_in(folder / "pid.1"), number_in(folder / "pid.2")
    studio.server.kill()
    (folder / "open.1").touch()  # so one slot is idle, and the other busy
    until(lambda: any(b'slot_open": true' in x.read_bytes() for x in spool_of(agent)))
    old = [psutil.Process(int(pid)) for pid in lines(folder / "servers")]
    os.kill(agent.keeper().pid, signal.SIGKILL)
    until(lambda: not any(is_alive(process.pid) for process in old))
    studio.server.start()
    (folder / "open").touch()
    assert job.wait(90).state == "succeeded"
    assert [frame.attempts for frame in job.frames()] == [1, 2, 1, 1]
    until(lambda: not (spool_of(agent) or processes_of(str(folder))))
    assert not any(map(os.path.exists, lines(folder / "folders")))


@pytest.fixture(scope="module")
def cards(tmp_path_factory, nvml_library):
    with Studio(folder := tmp_path_factory.mktemp("cards")) as studio:
        driver = nvml.FakeDriver(nvml_library, folder / "cards", 2)
        studio.add_agent("a", *nvml.PASS_DRIVER, driver=driver)
        yield studio


def test_slots_with_shares_each_keep_their_card(cards, tmp_path):
    setup = f"echo CARD=$CUDA_VISIBLE_DEVICES > $CUE_ENV; {SERVE}"
    command = f"[ $CARD = $CUDA_VISIBLE_DEVICES ] && {USE}"
    job = cards.submit(command, cwd=tmp_path, frames="1-40", gpus=0.5, setup=setup, retries=0)
    assert job.wait(60).state == "succeeded"
    assert len(lines(tmp_path / "servers")) == 4
    until(lambda: not processes_of(str(cards.folder)))


def test_a_server_on_a_card_is_measured_and_parked_with_the_frame(cards, tmp_path):
    setup = f"{on_card()} > said & until grep allocated said; do sleep 0.05; done"
    teardown = "touch open; until grep intact said; do sleep 0.05; done"
    command = "echo began {frame}; until [ -e go.{frame} ]; do sleep 0.05; done"
    fields = {"setup": setup, "teardown": teardown, "gpus": 1, "cores": "all", "retries": 0}
    (tmp_path / "go.1").touch()
    job = cards.submit(command, cwd=tmp_path, frames="1-2", **fields)
    until(lambda: len(job.attempts()) == 2 and "began 2" in log(job, 2))
    job.park()
    until(lambda: job.frames()[1].parked)
    until(lambda: not any(gpu.memory_used_mib for gpu in cards.farm.gpus()))
    job.unpark()
    until(lambda: "The frame goes on" in log(job, 2))
    until(lambda: job.frames()[1].max_gpu_memory_mib)
    (tmp_path / "go.2").touch()
    assert job.wait(60).state == "succeeded"
    assert "memory: intact" in log(job, 2)
    assert_nothing_left(cards)


def test_a_frame_can_be_parked_during_its_setup(shared, tmp_path):
    setup = "echo loading; until [ -e go ]; do sleep 0.05; done"
    job = shared.submit("echo drawn", cwd=tmp_path, setup=setup, retries=0)
    await_line(job, "loading\n")
    park(job)
    (tmp_path / "go").touch()
    unpark(job)
    assert job.wait(60).state == "succeeded"
    assert (len(job.attempts()), "\ndrawn\n" in log_of(job)) == (1, True)
