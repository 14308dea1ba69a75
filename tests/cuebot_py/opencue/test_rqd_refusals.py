"""Which RQDs are refused, and which of their own refusals are believed. The RQD is a stand-in."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opencue_proto import rqd_pb2, rqd_pb2_grpc

from tests.cuebot_py.opencue.test_calls import caller
from tests.support.studio import Studio
from tests.support.waiting import until

HOST = {"name": "old01", "total_mem": 8 << 20}


class RefusingRqd(rqd_pb2_grpc.RqdInterfaceServicer):
    """Refuses each launch with the status that its job is named after."""

    def ReportStatus(self, request, context):  # noqa: N802
        report = {"host": HOST | {"tags": ["rqdv-1.37"]}, "core_info": {"total_cores": 800}}
        return rqd_pb2.RqdStaticReportStatusResponse(host_report=report)

    def LaunchFrame(self, request, context):  # noqa: N802
        context.abort(grpc.StatusCode[request.run_frame.job_name], "not today")


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with ThreadPoolExecutor(2) as threads:
        rqd = grpc.server(threads)
        rqd_pb2_grpc.add_RqdInterfaceServicer_to_server(RefusingRqd(), rqd)
        port, folder = rqd.add_insecure_port("127.0.0.1:0"), tmp_path_factory.mktemp("rqd")
        options = "--opencue-rqd-port", str(port), "--opencue-rqd-logs", folder / "logs"
        rqd.start()
        try:
            with Studio(folder, "--opencue", "127.0.0.1:0", *options) as started:
                yield started
        finally:
            rqd.stop(None).wait()


def test_the_rust_rqd_is_refused_at_its_first_report_and_the_log_says_so_once(studio):
    call, report = caller(studio), {"host": HOST | {"name": "new01", "tags": ["desktop"]}}
    with pytest.raises(grpc.RpcError, match=r"Rust RQD.*cuefarm agent"):
        call("RqdReport.ReportRqdStartup", boot_report=report)
    with pytest.raises(grpc.RpcError, match="Rust RQD"):
        call("RqdReport.ReportStatus", host_report=report)
    assert (studio.server.output().count("Rust RQD"), studio.host_state("new01")) == (1, None)


@pytest.mark.parametrize(
    "status", ["UNKNOWN", "INVALID_ARGUMENT", "FAILED_PRECONDITION", "ABORTED"]
)
def test_a_launch_that_rqd_refuses_ends_with_its_reason(studio, status):
    caller(studio)("RqdReport.ReportStatus", host_report={"host": HOST | {"tags": ["rqdv-1.37"]}})
    job = studio.submit(["true"], name=status, user="nobody")
    first, *_ = until(lambda: [each for each in job.attempts() if each.outcome])
    assert (first.outcome, first.reason) == ("refused", "RQD said: not today")
    job.kill()
