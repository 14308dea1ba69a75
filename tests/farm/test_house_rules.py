"""A policy on a real server: every route, and every way in which it can go wrong."""

import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import psutil
import pytest
from opencue_proto import job_pb2, job_pb2_grpc

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import encode
from tests.cuefarm.opencue import test_job_spec as xml
from tests.support.postgres import Postgres
from tests.support.studio import Studio, run_cli
from tests.support.waiting import is_alive, number_in, until

RULES = """
import ctypes, os, pathlib, subprocess
import cuefarm

def submit(job, user):
    exec(job.metadata.get("do", ""))
    job.name = f"x_{job.name}"
    job.metadata["by"] = user

def edit(job, changes, user):
    if changes.get("rush"):
        raise cuefarm.Refused(f"No rush for {job.name}, {user}: 100% {{sure}}")
    if "priority" in changes:
        changes["priority"] = min(changes["priority"], 60)
"""
HANG = "os.system('echo $$ >> %s; exec sleep 600')"


def job_that(does="", name="job", **fields):
    job = cuefarm.Job(name, cwd="/", metadata={"do": does}, **fields)
    job.add_layer("main", ["true"])
    return job


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (rules := (folder := tmp_path_factory.mktemp("rules")) / "site.py").write_text(RULES)
    with Studio(folder, "--policy", rules, "--opencue", "127.0.0.1:0") as studio:
        studio.add_agent()
        yield studio
        studio.server.forget_output()  # which has the policy's tracebacks


@pytest.fixture
def ruled(server):
    (server.folder / "site.py").write_text(RULES)
    return server


@pytest.fixture(scope="module")
def ann(server):
    with cuefarm.connect(config=server.config_for("ann", "artist")) as farm:
        yield farm


def test_it_sees_submissions_copies_and_edits_and_the_caller_hears_what_it_did(ruled, ann):
    job = ann.submit(job_that(name="shot"))
    job.kill()
    job.wait()  # so that it has left the dispatcher's memory
    assert (job.name, job.info().metadata["by"]) == ("x_shot", "ann")
    assert "The house rules changed name from 'shot' to 'x_shot'" in job.history()[0].text
    copy = job.resubmit(paused=True)
    assert (copy.name, copy.info().state) == ("x_x_shot", "paused")
    with pytest.warns(cuefarm.PolicyWarning, match="priority from 90 to 60"):
        job.edit(priority=90)
    assert job.info().priority == 60
    with pytest.raises(cuefarm.Refused, match=r"^No rush for x_x_shot, ann: 100% \{sure\}$"):
        copy.edit(rush=True)
    said = ruled.cli("run", "--name", "dry", "--dry-run", "--", "true").stderr
    assert "name from 'dry' to 'x_dry'" in said
    assert not [each for each in ann.jobs(all=True) if "dry" in each.name]


def test_opencues_launches_and_setters_pass_it(ruled):
    address = re.search(r"served on (\S+),", ruled.server.output())[1]
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        jobs = job_pb2_grpc.JobInterfaceStub(channel)
        [name] = jobs.LaunchSpec(job_pb2.JobLaunchSpecRequest(spec=xml.spec(xml.job()))).names
        job = ruled.farm.job(name)
        jobs.SetPriority(job_pb2.JobSetPriorityRequest(job={"id": job.id}, val=99))
    info = job.info()
    assert (name[:2], info.priority, info.metadata["by"]) == ("x_", 60, info.user)
    job.kill()


def test_roles_are_checked_on_what_was_asked_and_not_on_what_it_gives(ruled, ann):
    ruled.farm.configure(artist_priority=55)
    assert ann.submit(job_that("job.priority = 99")).info().priority == 99
    with pytest.raises(cuefarm.Unauthorized, match="artist_priority"):
        ann.submit(job_that("job.priority = 1", priority=99))
    ruled.farm.configure(artist_priority=None)


def test_a_repeat_gets_its_receipt_whatever_the_policy_has_become(ruled):
    request = pb.SubmitJobRequest(request_id="once", job=encode(job_spec(job_that()), pb.JobSpec))
    first = ruled.farm._connection.call(ruled.farm._stub.SubmitJob, request)
    (ruled.folder / "site.py").unlink()
    again = ruled.farm._connection.call(ruled.farm._stub.SubmitJob, request)
    assert (again.job_id, again.job_name) == (first.job_id, "x_job")


@pytest.mark.parametrize(
    ("does", "words", "logged"),
    [
        ("{}['secret']", "line 6: it raised KeyError", "\nKeyError: 'secret'\n"),
        ("print('last words'); os._exit(3)", "ended, with status 3", "last words"),
        ("ctypes.string_at(0)", "ended, with status 139", "Segmentation fault"),
        ("job.layers[0].pool = 'gone'", "There is no pool 'gone'", "they set pool"),
    ],
)
def test_a_fault_refuses_only_that_request_and_is_logged(ruled, does, words, logged):
    with pytest.raises(cuefarm.Refused, match=f"house rules failed .*{words}.*not yours"):
        ruled.farm.submit(job_that(does))
    until(lambda: logged in ruled.server.output())
    assert ruled.farm.submit(job_that("print('x' * 300_000)")).name == "x_job"


@pytest.mark.e2e
def test_one_callers_hangs_hold_up_nobody_else_and_leave_no_process(ruled, ann):
    pids = ruled.folder / "hung"
    with ThreadPoolExecutor(4) as threads:
        hung = [threads.submit(ann.submit, job_that(HANG % pids)) for _ in range(4)]
        until(lambda: pids.exists() and len(pids.read_text().split()) == 4)
        assert ruled.farm.submit(job_that()).wait().state == "succeeded"
        assert not all(each.done() for each in hung)
        assert all("took over 5 s" in str(each.exception()) for each in hung)
    until(lambda: not any(is_alive(int(pid)) for pid in pids.read_text().split()))


def test_it_is_loaded_again_with_its_modules_and_a_broken_one_lets_nothing_through(ruled):
    rules, helper = ruled.folder / "site.py", ruled.folder / "names.py"
    rules.write_text("import names\ndef submit(job, user): job.name = names.NAME")
    for name in ("one", "two"):
        helper.write_text(f"NAME = {name!r}")
        assert ruled.farm.submit(job_that()).name == name
    for text, words in (("def submit(", "line 1: it raised SyntaxError"), ("", "neither submit")):
        rules.write_text(text)
        with pytest.raises(cuefarm.Refused, match=words):
            ruled.farm.submit(job_that())
    rules.unlink()
    with pytest.raises(cuefarm.Refused, match="cannot be read"):
        ruled.farm.job("two").edit(priority=1)


@pytest.mark.e2e
def test_a_server_that_is_killed_leaves_nothing_of_a_policy_that_hangs(ruled):
    with ThreadPoolExecutor(1) as threads:
        once = f"os.path.exists('{ruled.folder}/last') or {HANG % (ruled.folder / 'last')}"
        repeated = threads.submit(ruled.farm.submit, job_that(once))
        group = psutil.Process(number_in(ruled.folder / "last"))
        processes = [group, *group.parents()[:2]]
        ruled.server.kill()
        until(lambda: not any(is_alive(each.pid) for each in processes))
        ruled.server.start()
        assert repeated.result().name == "x_job"


@pytest.mark.e2e
def test_a_standby_takes_over_the_policy_and_the_reading_of_seats(tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    options = ["--policy", tmp_path / "rules.py", "--free-seats", "nuke=echo $FREE"]
    with (
        Postgres() as postgres,
        Studio(tmp_path, *options, "--database", postgres.url, env={"FREE": "1"}) as studio,
    ):
        studio.add_standby({"FREE": "2"})
        studio.farm.limit("nuke").set(seats=5)
        until(lambda: studio.farm.limit("nuke").info().seats_free == 1)
        studio.server.stop()
        assert studio.farm.submit(job_that()).name == "x_job"
        until(lambda: studio.farm.limit("nuke").info().seats_free == 2)


@pytest.mark.parametrize("command", ["server", "up"])
def test_a_bad_file_stops_the_start(tmp_path, command):
    (tmp_path / "rules.py").write_text("\nimport shotgrid_that_is_missing")
    options = ["--policy", "rules.py", "--data", "data", "--listen", "127.0.0.1:0"]
    said = run_cli(command, *options, cwd=tmp_path, status=2).stderr
    assert re.search("--policy .*line 2.*No module named 'shotgrid_that_is_missing'", said)
