"""The server's options for OpenCue's port."""

import logging

import grpc

from cuebot_py.opencue.port import Port, parse_networks
from cuebot_py.opencue.rqd.hosts import RqdHosts
from cuebot_py.service.quotas import Quotas
from cuebot_py.service.service import Service
from cuebot_py.startup.listening import free_address
from cuebot_py.startup.settings import Settings
from cuefarm.errors import InvalidInput

_DEFAULT_PORT = 8443

_log = logging.getLogger(__name__)


class Opening:
    """Opens OpenCue's port as the server's settings say, and closes it again."""

    def __init__(self, settings: Settings, address: str) -> None:
        self._settings, self._networks = settings, parse_networks(settings.opencue_allow)
        self._host, self._port, is_loopback = free_address(address, "--opencue", _DEFAULT_PORT)
        if (log_root := settings.opencue_rqd_logs) and not log_root.is_absolute():
            raise InvalidInput("--opencue-rqd-logs is a folder on the hosts. Give its full path.")
        if not (is_loopback or self._networks):
            raise InvalidInput(
                f"--opencue {address} would turn away every other machine, since OpenCue's "
                "clients bring no token. List the networks to trust with --opencue-allow."
            )

    async def start(self, service: Service) -> grpc.aio.Server:
        settings, rqds = self._settings, None
        if log_root := settings.opencue_rqd_logs:
            rqds = RqdHosts(service.dispatcher, str(log_root), settings.opencue_rqd_port)
        quotas = Quotas(settings.max_rate, settings.max_watchers)
        server = Port(service, rqds, settings.opencue_role, self._networks, quotas).server
        port = server.add_insecure_port(f"{self._host}:{self._port}")
        await server.start()
        _log.info(
            "OpenCue's clients are served on %s:%d, in the role %s.",
            *(self._host, port, settings.opencue_role),
        )
        return server
