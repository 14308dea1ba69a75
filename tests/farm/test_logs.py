import signal
from pathlib import Path

import pytest

import cuefarm
from tests.support.needs import as_root
from tests.support.studio import gated
from tests.support.waiting import number_in, until


def test_odd_output_succeeds_and_reads_back_whatever_the_locale(shared):
    job = shared.submit(r"printf '렌더링 café \202 \000end'", name="조명 é")
    assert job.wait(60).state == "succeeded"
    assert "\n렌더링 café \ufffd \0end\n" in shared.cli("logs", job.id).stdout
    in_ascii = shared.cli("logs", job.id, env={"PYTHONIOENCODING": "ascii"})
    assert "\n??? caf? ?" in in_ascii.stdout


def test_a_failure_with_odd_output_is_stored(shared):
    assert shared.run(r"printf '\202\000'; exit 1")[0].state == "dead"


def test_a_runaway_log_keeps_its_head_and_says_what_happened(shared):
    frame, printed = shared.run("echo the head; yes")
    assert (frame.state, frame.reason) == ("dead", "its log passed the limit of 1M")
    log = Path(frame.log_path).read_text()
    assert (printed[0], "--log-limit" in log[-300:]) == ("the head", True)
    assert len(log) < 2**20 + 300


@pytest.mark.parametrize("user", [None, pytest.param("nobody", marks=as_root)])
def test_opening_the_output_again_erases_nothing(shared, user):
    command = "echo 1; echo 2 > /dev/stderr; echo 3 | tee /dev/stdout; echo 4 >> /dev/fd/2; echo 5"
    frame, printed = shared.run(command, user=user, cwd="/")
    assert printed == list("123345")
    assert Path(frame.log_path).read_text().startswith("[cuefarm] Attempt 1")


def test_what_a_frame_prints_with_no_keeper_reaches_its_log_through_the_next(studio):
    agent = studio.add_agent("a", "--kill-grace", "60")
    then = "echo alone; echo $$ > printed; while :; do sleep 0.05; done"
    trap = "test $CUE_ATTEMPT = 2 && exit; trap 'seq 50000; exit' TERM; "
    job = studio.submit(trap + gated(then))
    number_in(studio.folder / "pid.1")
    agent.signal(signal.SIGSTOP)
    agent.keeper().kill()
    (studio.folder / "open").touch()
    number_in(studio.folder / "printed")
    agent.signal(signal.SIGCONT)
    assert job.wait(60).state == "succeeded"
    log = "".join(job.log(attempt=1))
    assert ("\nalone\n" in log, "\n49999\n50000\n[cuefarm]" in log) == (True, True)


def test_a_redrawn_line_counts_once_in_the_cause_and_in_the_kept_lines(studio):
    agent = studio.add_agent()
    redraws = r"printf 'failing\r'; seq 300000 | tr '\n' '\r'; printf 'a\r\n'"
    job = studio.submit(f"echo 'Error: no texture'; {redraws}; exit 1", retries=0)
    job.wait(60)
    assert job.failures()[0].cause == "Error: no texture"
    assert Path(job.frames()[0].log_path).read_bytes().count(b"\r") == 300002
    agent.stop()
    until(lambda: studio.host_state() == "silent")
    assert "\nError: no texture\na\n[cuefarm]" in "".join(job.log())


def test_a_log_longer_than_one_message_arrives_whole(shared):
    assert shared.run(["seq", "140000"])[1] == [str(n) for n in range(1, 140_001)]


def test_following_a_log_shows_lines_as_they_come_and_goes_through_retries(shared, tmp_path):
    command = "echo try $CUE_ATTEMPT; " + gated("test $CUE_ATTEMPT = 2")
    pieces = shared.submit(command, cwd=tmp_path).log(follow=True)
    seen = ""
    while "try 1\n" not in seen:
        seen += next(pieces)
    (tmp_path / "open").touch()
    assert "\ntry 2\n" in "".join(pieces)


def test_each_attempt_has_its_own_log(shared):
    job = shared.submit("echo try $CUE_ATTEMPT; false", retries=1)
    job.wait(60)
    assert "\ntry 1\n" in "".join(job.log(attempt=1))
    assert "\ntry 2\n" in "".join(job.log())
    with pytest.raises(cuefarm.NotFound, match="has had only 2"):
        list(job.log(attempt=3))


def test_a_link_in_the_log_folder_reveals_nothing(shared):
    job = shared.submit(["true"])
    job.wait(60)
    log = Path(job.frames()[0].log_path)
    log.unlink()
    log.symlink_to(shared.config)
    with pytest.raises(cuefarm.NotFound, match="outside the log folder"):
        list(job.log())


def test_the_last_lines_of_a_failure_outlive_its_host(studio):
    agent = studio.add_agent("a", "--log-root", str(studio.folder / "nfs"))
    job = studio.submit("seq 500; echo out of textures; exit 1", retries=0)
    job.wait(60)
    assert Path(job.frames()[0].log_path).is_relative_to(studio.folder / "nfs")
    agent.stop()
    until(lambda: studio.host_state() == "silent")
    text = "".join(job.log())
    assert "Only the last lines" in text
    assert "500\nout of textures\n" in text


def test_a_log_under_an_earlier_log_root_is_said_to_be_so(studio):
    agent = studio.add_agent()
    job = studio.submit(["true"])
    job.wait(60)
    agent.stop()
    agent.arguments += ["--log-root", str(studio.folder / "nfs")]
    agent.start()
    until(lambda: agent.output().count("Joined") == 2)
    with pytest.raises(cuefarm.NotFound, match=r"now serves only .*nfs"):
        list(job.log())
