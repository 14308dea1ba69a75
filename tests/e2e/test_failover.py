"""Two dispatchers on one PostgreSQL, and what can happen to each of the three."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import cuefarm
from tests.support.postgres import PASSWORD, Postgres, url_of
from tests.support.relay import Relay
from tests.support.studio import Studio, gated, runs_of
from tests.support.waiting import is_alive, number_in, until

pytestmark = pytest.mark.e2e

SUBMISSION = b'"name":"once"', b"COMMIT"
# A step that changes settings takes a transaction of several statements.
NEW_LIMIT = b'"name":"seats"', b"COMMIT"
RESULT = b'"outcome":"succeeded"', b"COMMIT"


def health_of(server, service=""):
    with grpc.insecure_channel(server.address) as channel:
        request = health_pb2.HealthCheckRequest(service=service)
        return health_pb2_grpc.HealthStub(channel).Check(request, timeout=30).status == 1


@contextmanager
def busy_farm(folder, leaders_url, standbys_url=None):
    """Frames 1 and 2 run, and 3 and 4 wait. At the end, each must have run and counted once."""
    with Studio(folder, env={"CUEFARM_DATABASE": leaders_url}) as studio:
        if standbys_url:
            studio.add_standby({"CUEFARM_DATABASE": standbys_url})
        studio.add_agent("a", "--gpus", "RTX:24G*2")
        job = studio.submit(gated(), frames="1-4", gpus=1, retries=0)
        studio.pids = [number_in(folder / f"pid.{frame}") for frame in (1, 2)]
        yield studio
        (folder / "open").touch()
        assert job.wait(60).frames["succeeded"] == 4
        assert [runs_of(studio, frame) for frame in range(1, 5)] == [1] * 4
        assert [attempt.outcome for attempt in job.attempts()] == ["succeeded"] * 4
        studio.assert_nothing_booked()
        assert not any(PASSWORD in server.output() for server in studio.servers)


def books_on(studio):
    (studio.folder / "open.1").touch()
    number_in(studio.folder / "pid.3")
    assert is_alive(studio.pids[1])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=lambda each: each.name)
def test_a_standby_takes_over_and_no_running_frame_is_disturbed(tmp_path, postgres, number):
    with busy_farm(tmp_path, postgres.url, postgres.url) as studio:
        leader, standby = studio.servers
        until(lambda: health_of(leader))
        assert (health_of(standby), health_of(standby, "liveness")) == (False, True)
        with pytest.raises(cuefarm.Unreachable, match="stands by"):
            cuefarm.connect(standby.address, studio.token, timeout=0.5)
        assert leader.stop(number) == (0 if number == signal.SIGTERM else -number)
        studio.cli("hosts")
        books_on(studio)
        until(lambda: health_of(standby))


def test_a_leader_that_is_thawed_after_the_takeover_can_write_nothing(tmp_path, postgres):
    with busy_farm(tmp_path, postgres.url, postgres.url) as studio, ThreadPoolExecutor() as pool:
        leader, standby = studio.servers
        loyal = cuefarm.connect(leader.address, studio.token)
        host = loyal.host("a")
        leader.signal(signal.SIGSTOP)
        stale = pool.submit(host.lock)
        assert studio.submit(["true"], name="meanwhile").wait(60).state == "succeeded"
        books_on(studio)
        leader.signal(signal.SIGCONT)
        until(lambda: "stands by" in leader.output())
        loyal.close()
        assert (stale.exception() is None, studio.farm.hosts()[0].locked) == (False, False)
        standby.kill()


def test_a_leader_that_is_cut_off_inside_a_transaction_is_replaced(tmp_path, postgres):
    with Relay(postgres.port) as relay, busy_farm(tmp_path, url_of(relay.port), postgres.url) as st:
        relay.trap(*NEW_LIMIT, fate="stuck")
        with ThreadPoolExecutor() as pool:
            setting = pool.submit(st.farm.limit("seats").set, seats=3)
            assert relay.sprung.wait(60)
            relay.partition()
            books_on(st)
            setting.result()
        relay.heal()


@pytest.mark.parametrize("fate", ["lost", "unanswered", "stuck"])
def test_a_connection_that_is_cut_during_commit_loses_and_repeats_nothing(tmp_path, postgres, fate):
    with Relay(postgres.port) as relay, busy_farm(tmp_path, url_of(relay.port)) as studio:
        relay.trap(*SUBMISSION, fate=fate)
        job = studio.submit(["true"], name="once")
        assert (relay.sprung.is_set(), job.wait(60).state) == (True, "succeeded")
        assert [each.name for each in studio.farm.jobs(all=True)] == ["job", "once"]
        relay.trap(*NEW_LIMIT, fate=fate)
        studio.farm.limit("seats").set(seats=3)
        assert (relay.sprung.is_set(), len(studio.farm.limits())) == (True, 1)
        relay.trap(*RESULT, fate=fate)
        books_on(studio)
        assert relay.sprung.is_set()


def test_a_submission_that_is_repeated_after_a_time_out_makes_one_job(studio, monkeypatch):
    (job := cuefarm.Job("once-only")).add_layer("main", ["true"])
    with Relay(studio.server.port) as relay, cuefarm.connect(relay.address, studio.token) as farm:
        monkeypatch.setattr("cuefarm.client.connection._CALL_SECONDS", 1)
        relay.trap(b"once-only", fate="unheard")
        with ThreadPoolExecutor() as pool:
            submitting = pool.submit(farm.submit, job)
            [stored] = until(studio.farm.jobs)
            assert not submitting.done()
            assert submitting.result().id == stored.id
    assert len(studio.farm.jobs()) == 1


def test_nothing_is_lost_when_a_synchronous_standby_is_promoted(tmp_path, postgres):
    with ExitStack() as stack:
        replica = stack.enter_context(Postgres(standby_of=postgres))
        postgres.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        postgres.sql("SELECT pg_reload_conf()")
        until(lambda: postgres.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)])
        url = url_of(replica.port, postgres.port)
        studio = stack.enter_context(busy_farm(tmp_path, url, url))
        acknowledged = []

        def submit_many():
            while len(acknowledged) < 200:
                acknowledged.append(studio.submit("x", tags="nowhere", name="many").id)

        submitting = stack.enter_context(ThreadPoolExecutor()).submit(submit_many)
        until(lambda: len(acknowledged) > 20)
        postgres.kill()
        assert replica.sql("SELECT pg_promote()") == [(True,)]
        submitting.result()
        assert [job.id for job in studio.farm.jobs() if job.name == "many"] == acknowledged
        books_on(studio)


def test_a_password_on_the_command_line_leaves_the_process_list(tmp_path, postgres):
    with Studio(tmp_path, "--database", postgres.url) as studio:
        assert PASSWORD not in " ".join(psutil.Process(studio.server.process.pid).cmdline())
        assert PASSWORD not in studio.server.output()
