"""What RQDs report of their own accord, and the one call that is passed on to them."""

from typing import Any

from cuebot_py.opencue.calls import PEER, Unsupported, serves
from cuebot_py.opencue.hosts import find_host
from cuebot_py.opencue.native import Native
from cuebot_py.opencue.rqd.host import RqdHost
from cuebot_py.service.access import CALLER
from cuefarm.errors import Forbidden


@serves("RqdReport.ReportRqdStartup", "RqdReport.ReportStatus")
async def report_status(native: Native, request: Any) -> None:
    """It only shows where an RQD is. Answers to our own questions cannot arrive out of order."""
    _caller(native)


@serves("RqdReport.ReportRunningFrameCompletion")
async def report_completion(native: Native, request: Any) -> None:
    _caller(native).note_completion(request.frame_complete_report)


@serves("Host.RebootWhenIdle")
async def reboot_when_idle(native: Native, request: Any) -> None:
    CALLER.get().require_call("LockHost")
    name = (await find_host(native, request.host))["host"]["name"]
    if not (host := native.rqds and native.rqds.named(name)):
        raise Unsupported("a host that is no connected RQD. Lock it, and reboot it once it is idle")
    await native.call("Comment", host=name, text="Asked RQD to reboot it once it is idle.")
    await host.reboot_when_idle()


def _caller(native: Native) -> RqdHost:
    if not native.rqds:
        raise Forbidden("No RQD may join this farm. Ask an admin for --opencue-rqd-logs.")
    return native.rqds.at(PEER.get())
