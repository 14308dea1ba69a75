"""Who may do what, against a running farm."""

import stat
import subprocess
import tomllib

import grpc
import psutil
import pytest

import cuefarm
from cuefarm.wire import agent_pb2, farm_pb2
from cuefarm.wire.transport import PROTOCOL_HEADER, call_metadata
from tests.support.studio import CUEFARM, gated
from tests.support.waiting import is_alive, number_in, until

METHODS = {
    method.name: f"/{service.full_name}/{method.name}"
    for module in (farm_pb2, agent_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
CALLERS = ["nobody", "stranger", "revoked", "agent", "viewer", "artist", "wrangler", "admin"]
# Written out apart from the dispatcher's own table, so that a change to either is noticed.
TABLE = {
    "AwaitLead": CALLERS,
    "Ping ListHosts ListGpus": ["agent", "viewer", "artist", "wrangler", "admin"],
    "Join": ["agent", "admin"],
    """GetJob WatchJob ExplainJob Watch WatchFrames GetSettings ListDependencies ListFailures
    ListHistory ListUsage ListShows ListLimits ListJobs ListFrames ListLayers ListAttempts ReadLog
    ListHostAttempts ListOutputs ListPictures ListThumbnails ListReadings ListSamples ListPools
    ListServices ListWaste ListTargets ListForecasts GetJobDetails ListHostHealth
    CreateSignInLink""": CALLERS[4:],
    """SubmitJob CheckJob PauseJob KillFrames RetryFrames EatFrames MarkFramesDone EditJob Comment
    ResubmitJob AddDependencies ReleaseDependency ReclaimHost ParkFrames
    UnparkFrames""": CALLERS[5:],
    "QuarantineHost": CALLERS[6:],
    "LockHost ClearHost RemoveHost LockGpu ClearGpu ChangeSettings DeleteSettings": CALLERS[6:],
    "CreateToken RevokeToken ListTokens GetRoute TestTarget": ["admin"],
}
ALLOWED = {call: callers for calls, callers in TABLE.items() for call in calls.split()}
REFUSALS = grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED


@pytest.fixture(scope="module")
def tokens(shared):
    def make(name, role, **bounds):
        return tomllib.loads(shared.config_for(name, role, **bounds).read_text())["token"]

    made = {role: make(role, role) for role in ("agent", "viewer", "wrangler", "admin")}
    made["artist"] = make("artist", "artist", user="ann", host="desk*")
    made["revoked"] = make("revoked", "admin")
    shared.farm.revoke_token("revoked")
    return made | {"nobody": None, "stranger": "cuefarm_guess"}


@pytest.fixture
def connect_as(shared, tokens):
    farms = []
    yield lambda role: farms.append(cuefarm.connect(shared.address, tokens[role])) or farms[-1]
    for farm in farms:
        farm.close()


def failure_of(studio, method, request=b"", metadata=None):
    with grpc.insecure_channel(studio.address) as channel:
        try:
            next(channel.stream_stream(METHODS[method])(iter([request]), metadata=metadata), None)
        except grpc.RpcError as failure:
            return failure
    return None


@pytest.mark.parametrize("method", METHODS)
def test_each_call_admits_exactly_its_roles(shared, tokens, method):
    assert method in ALLOWED, "a new call needs a rule, here and in service/access.py"
    request = farm_pb2.HostCommand(host="desk1").SerializeToString() * (method == "ReclaimHost")
    admitted = []
    for caller in CALLERS:
        metadata = tokens[caller] and call_metadata(tokens[caller])
        failure = failure_of(shared, method, request, metadata)
        admitted += [caller] * (not failure or failure.code() not in REFUSALS)
    assert admitted == ALLOWED[method]


def paused_job(name, **fields):
    (job := cuefarm.Job(name, paused=True, **fields)).add_layer("main", ["true"])
    return job


def test_only_its_owner_and_admins_are_given_the_values_of_a_jobs_variables(shared, connect_as):
    (job := paused_job("keyed", user="ann", env={"KEY": "a"})).add_layer("b", "x", env={"B": "b"})
    job_id, seen = shared.farm.submit(job).id, {}
    with cuefarm.connect(config=shared.config_for("anns-wall", "viewer", user="ann")) as wall:
        farms = {role: connect_as(role) for role in CALLERS[4:]} | {"her viewer": wall}
        for name, farm in farms.items():
            details = farm.job(job_id).details()
            seen[name] = details.env["KEY"], details.layers[1].env["B"], details.env_hidden
    assert seen == {
        **dict.fromkeys(["viewer", "her viewer", "wrangler"], ("", "", True)),
        **dict.fromkeys(["artist", "admin"], ("a", "b", False)),
    }
    theirs = shared.farm.submit(paused_job("keyed", user="bob", env={"KEY": "a"}))
    assert farms["artist"].job(theirs.id).details().env == {"KEY": ""}


def test_a_personal_token_fixes_the_owner_and_signs_the_history(shared, connect_as):
    job = connect_as("artist").submit(paused_job("mine"))
    assert (job.info().user, job.history()[0].user) == ("ann", "ann")
    for role in ("artist", "wrangler"):
        with pytest.raises(cuefarm.Unauthorized, match="may not submit as bob"):
            connect_as(role).submit(paused_job("theirs", user="bob"))
    assert connect_as("admin").submit(paused_job("theirs", user="bob")).info().user == "bob"


@pytest.mark.parametrize(
    "deed",
    [
        *(getattr(cuefarm.SubmittedJob, name) for name in ("pause", "kill", "retry", "eat")),
        cuefarm.SubmittedJob.park,
        cuefarm.SubmittedJob.unpark,
        cuefarm.SubmittedJob.mark_done,
        cuefarm.SubmittedJob.resubmit,
        cuefarm.SubmittedJob.satisfy,
        cuefarm.SubmittedJob.drop,
        lambda job: job.edit(priority=1),
        lambda job: job.comment("hello"),
        lambda job: job.depend(cuefarm.after(job._awaited)),
    ],
)
def test_an_artist_changes_only_their_own_jobs(shared, connect_as, deed):
    awaited = shared.farm.submit(paused_job("first"))
    artist, wrangler = connect_as("artist"), connect_as("wrangler")

    def job_of(user, farm):
        job = farm.job(shared.farm.submit(paused_job("job", user=user, after=awaited)).id)
        job._awaited = awaited
        return job

    with pytest.raises(cuefarm.Unauthorized, match="may not change a job of bob"):
        deed(theirs := job_of("bob", artist))
    assert len(theirs.history()) == 1
    deed(job_of("ann", artist))
    deed(job_of("bob", wrangler))


def test_an_artists_retry_does_not_reach_the_jobs_of_others(shared, connect_as):
    mine = connect_as("artist").submit(paused_job("mine"))
    theirs = shared.farm.submit(paused_job("theirs", user="bob", after=mine))
    for job in (mine, theirs):
        job.mark_done(frames=1)
    assert (mine.retry(frames=1, dependants=True), theirs.info().state) == (1, "succeeded")


def test_an_artist_takes_back_only_their_own_workstation(connect_as):
    host = connect_as("artist").host("a")
    for deed in (host.reclaim, lambda: host.comment("mine")):
        with pytest.raises(cuefarm.Unauthorized, match="may not act for host 'a'"):
            deed()


@pytest.mark.parametrize("setting", [{"webhook": "http://127.0.0.1:1/"}, {"retention": "1s"}])
def test_what_leaks_or_deletes_takes_an_admin(connect_as, setting):
    with pytest.raises(cuefarm.Unauthorized, match="Ask an admin"):
        connect_as("wrangler").configure(**setting)


def test_an_agents_token_is_good_for_its_own_host_alone(shared, connect_as, tmp_path):
    env = {"CUEFARM_CONFIG": str(shared.folder / "agent.toml")}
    done = shared.cli("agent", "--data", tmp_path, "--name", "a", status=1, env=env)
    assert "may not act for host 'a'. It is for 'agent'" in done.stderr
    assert connect_as("agent").hosts() == []


def test_a_revocation_ends_watches_and_agents_and_outlasts_a_restart(studio):
    viewer = cuefarm.connect(config=studio.config_for("wall", "viewer"))
    agent = studio.add_agent(env={"CUEFARM_CONFIG": str(studio.config_for("a", "agent"))})
    studio.submit(gated())
    frame = number_in(studio.folder / "pid.1")
    next(changes := viewer.watch())
    studio.cli("token", "revoke", "wall")
    studio.cli("token", "revoke", "a")
    with pytest.raises(cuefarm.Unauthorized, match="revoked"):
        list(changes)
    assert (agent.process.wait(60), is_alive(frame)) == (1, True)

    [own] = (token["name"] for token in studio.json("token", "list") if token["role"] == "admin")
    studio.farm.revoke_token(own)
    studio.server.stop()
    studio.server.start()
    until(lambda: studio.token not in studio.config.read_text())
    assert len(studio.json("token", "list")) == 4
    with viewer, pytest.raises(cuefarm.Unauthorized, match="revoked"):
        viewer.jobs()


def test_a_token_is_in_its_file_and_nowhere_else(shared, tmp_path):
    with (path := tmp_path / "cy.toml").open("w") as file:
        command = [*CUEFARM, "token", "create", "cy", "--role", "artist"]
        subprocess.run(command, env=shared.env, stdout=file, check=True)
    shared.cli("jobs", env={"CUEFARM_CONFIG": str(path)})
    assert "Revoke it" in shared.cli(*command[-5:], status=1).stderr
    stored = [file for file in (shared.server.data / "postgres").rglob("*") if file.is_file()]
    lines = [" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])]
    for config in (path, shared.config):
        token = tomllib.loads(config.read_text())["token"]
        assert stat.S_IMODE(config.stat().st_mode) == 0o600
        assert token not in shared.server.output() + "".join(lines)
        assert not any(token.encode() in file.read_bytes() for file in stored if file.exists())


@pytest.mark.parametrize(("spoken", "remedy"), [("0", "this program"), ("2", "the server")])
@pytest.mark.parametrize("method", ["Ping", "Join"])
def test_another_protocol_is_told_which_side_to_upgrade(shared, method, spoken, remedy):
    metadata = [call_metadata(shared.token)[0], (PROTOCOL_HEADER, spoken)]
    assert f"Upgrade {remedy}" in failure_of(shared, method, metadata=metadata).details()


def test_a_newer_clients_wish_is_refused_and_not_dropped(shared):
    request = farm_pb2.SubmitJobRequest()
    request.job.layers.add().MergeFromString(b"\xf8\x3e\x01")  # field 1007
    metadata = call_metadata(shared.token)[:1]  # as clients that name no protocol have it
    failure = failure_of(shared, "SubmitJob", request.SerializeToString(), metadata)
    assert "Upgrade the server" in failure.details()


@pytest.fixture
def artist_priority(shared):
    shared.cli("settings", "--artist-priority", "40")
    yield
    shared.farm.configure(artist_priority=None)


@pytest.mark.usefixtures("artist_priority")
def test_artist_priority_binds_artists_alone_in_submissions_edits_and_copies(shared, connect_as):
    artist, wrangler = connect_as("artist"), connect_as("wrangler")
    job = artist.submit(paused_job("modest", priority=40))

    def refused_field(deed, *arguments, **fields):
        with pytest.raises(cuefarm.Unauthorized, match="priority of up to 40") as refusal:
            deed(*arguments, **fields)
        return refusal.value.field

    for deed in (artist.submit, artist.check):
        assert refused_field(deed, paused_job("eager", priority=41)) == "priority"
        assert refused_field(deed, paused_job("eager", priority=1, rush=True)) == "rush"
    assert refused_field(job.edit, priority=None) == "priority"  # the default is 50
    for key, value, modest in (
        ("priority", 41, 40),
        ("rush", True, False),
        ("min_cores", 0.5, 0),
        ("min_gpus", 1, 0),
    ):
        assert refused_field(job.edit, **{key: value}) == key
        wrangler.job(job.id).edit(**{key: value})
        job.edit(retries=1)
        assert refused_field(job.resubmit, paused=True) == key
        job.edit(**{key: modest})
    assert job.resubmit(paused=True).info().priority == 40
    assert wrangler.submit(paused_job("urgent", priority=99, rush=True)).info().rush
