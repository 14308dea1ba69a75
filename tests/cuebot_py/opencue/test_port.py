"""Who is let in, and what is said of calls that are not served."""

import ipaddress
import re

import grpc
import pytest
from google.protobuf import descriptor_pool
from opencue_proto import host_pb2, host_pb2_grpc, job_pb2, job_pb2_grpc

from cuebot_py.opencue.port import PROTOS, is_admitted, served_calls
from cuebot_py.opencue.table import table
from tests.cuefarm.opencue.test_job_spec import job, spec
from tests.support.paths import ROOT
from tests.support.studio import Studio, run_cli
from tests.support.waiting import until


def failure_of(call, request):
    with pytest.raises(grpc.RpcError) as raised:
        call(request, timeout=60)
    return raised.value.code().name, raised.value.details()


def test_callers_have_the_role_of_artists_and_hear_what_is_not_served(tmp_path):
    with Studio(tmp_path, "--opencue", "127.0.0.1:0") as studio:
        address = until(lambda: re.search(r"served on (\S+),", studio.server.output()))[1]
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            jobs, hosts = (
                job_pb2_grpc.JobInterfaceStub(channel),
                host_pb2_grpc.HostInterfaceStub(channel),
            )
            assert jobs.LaunchSpec(job_pb2.JobLaunchSpecRequest(spec=spec(job()))).names
            code, text = failure_of(hosts.Lock, host_pb2.HostLockRequest(host={"name": "a"}))
            assert (code, "wrangler" in text) == ("PERMISSION_DENIED", True)
            assert failure_of(jobs.RunFilters, job_pb2.JobRunFiltersRequest()) == (
                "UNIMPLEMENTED",
                "Cuefarm does not serve Job.RunFilters.",
            )
            studio.farm.configure(artist_priority=60)
            eager = job_pb2.JobLaunchSpecRequest(spec=spec(job(name="eager", priority=61)))
            own = {"id": studio.farm.jobs()[0].id}
            for call, request in (
                (jobs.LaunchSpec, eager),
                (jobs.SetPriority, job_pb2.JobSetPriorityRequest(job=own, val=61)),
                (jobs.SetMinCores, job_pb2.JobSetMinCoresRequest(job=own, val=1)),
            ):
                code, text = failure_of(call, request)
                assert (code, "artist_priority" in text) == ("PERMISSION_DENIED", True)
            report = channel.unary_unary("/report.RqdReportInterface/ReportStatus")
            assert "--opencue-rqd-logs" in failure_of(report, b"")[1]
            assert failure_of(channel.unary_unary("/job.JobInterface/FindJob"), b"\xff")[0] == (
                "INVALID_ARGUMENT"
            )
        assert studio.farm.history()[0].user == "opencue artist at 127.0.0.1"


@pytest.mark.parametrize(
    ("address", "admitted"),
    [
        ("127.0.0.1", True),
        ("::1", True),
        ("10.1.2.3", True),
        ("10.2.0.1", False),
        ("fd00::1", False),
    ],
)
def test_only_loopback_and_the_listed_networks_are_admitted(address, admitted):
    networks = [ipaddress.ip_network("10.1.0.0/16")]
    assert is_admitted(ipaddress.ip_address(address), networks) is admitted


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--opencue", "0.0.0.0:0"], "List the networks"),
        (["--opencue", "127.0.0.1:0", "--opencue-allow", "studio"], "10.1.0.0/16"),
        (["--opencue-allow", "10.1.0.0/16"], "Give both"),
    ],
)
def test_options_that_would_not_do_what_was_meant_are_refused(tmp_path, options, words):
    arguments = "server", "--data", tmp_path / "data", "--listen", "127.0.0.1:0", *options
    assert words in run_cli(*arguments, status=2, env=None, cwd=tmp_path).stderr


def test_every_served_call_is_one_of_opencues_and_is_in_the_guide():
    pool = descriptor_pool.Default()
    files = [pool.FindFileByName(f"{name}.proto") for name in PROTOS.split()]
    theirs = {
        f"{name.removesuffix('Interface')}.{method.name}"
        for file in files
        for name, service in file.services_by_name.items()
        for method in service.methods
    }
    assert set(served_calls()) <= theirs
    assert table() in (ROOT / "docs/opencue.md").read_text()
