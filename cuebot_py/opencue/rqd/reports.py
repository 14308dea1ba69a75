"""What RQDs report of their own accord, and the one call that is passed on to them."""

from typing import Any

from cuebot_py.opencue.calls import PEER, RQDS, Unsupported, serves
from cuebot_py.opencue.hosts import find_host
from cuebot_py.opencue.rqd.hosts import RqdHosts
from cuebot_py.service.access import CALLER
from cuebot_py.service.service import Service
from cuefarm.errors import Forbidden


@serves("RqdReport.ReportRqdStartup", "RqdReport.ReportStatus")
async def report_status(service: Service, request: Any) -> None:
    """Notes where an RQD is, and no more.

    Its status is polled, since those answers cannot arrive out of order.
    """
    report = request.boot_report if hasattr(request, "boot_report") else request.host_report
    _rqds().admit(PEER.get(), report.host)


@serves("RqdReport.ReportRunningFrameCompletion")
async def report_completion(service: Service, request: Any) -> None:
    _rqds().at(PEER.get()).note_completion(request.frame_complete_report)


@serves("Host.RebootWhenIdle")
async def reboot_when_idle(service: Service, request: Any) -> None:
    CALLER.get().require_call("LockHost")
    name = (await find_host(service, request.host))["host"]["name"]
    rqds = RQDS.get()
    if not (host := rqds and rqds.named(name)):
        raise Unsupported("a host that is no connected RQD. Lock it, and reboot it once it is idle")
    await service.commands.comment("Asked RQD to reboot it once it is idle.", host=name)
    await host.reboot_when_idle()


def _rqds() -> RqdHosts:
    if not (rqds := RQDS.get()):
        raise Forbidden("No RQD may join this farm. Ask an admin for --opencue-rqd-logs.")
    return rqds
