"""The RQDs that have reported. Each is dialled back where it called from, and nowhere else."""

import asyncio
from typing import Any

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.opencue.rqd.host import RqdHost, log_absence
from cuebot_py.opencue.rqd.messages import require_python_rqd
from cuefarm.errors import Refused


class RqdHosts:
    """The RQDs that have reported, by address."""

    def __init__(self, dispatcher: Dispatcher, log_root: str, port: int) -> None:
        self._dispatcher, self._log_root, self._port = dispatcher, log_root, port
        self._hosts: dict[str, tuple[RqdHost, asyncio.Task[None]]] = {}
        self._refused: set[str] = set()

    def admit(self, address: str, host: Any) -> None:
        """Starts to serve an RQD that has described its host, unless it is of the wrong kind."""
        try:
            require_python_rqd(host)
        except Refused as refusal:
            if address not in self._refused:
                self._refused.add(address)
                log_absence(address, str(refusal))
            raise
        self.at(address)

    def at(self, address: str) -> RqdHost:
        """Returns the RQD at an address, and starts to serve it if it is new.

        One that is known is heard during an outage too, since it would not speak again.
        """
        if address not in self._hosts:
            self._dispatcher.require_leading()
            machine = f"ipv6:[{address}]" if ":" in address else f"ipv4:{address}"
            host = RqdHost(self._dispatcher, f"{machine}:{self._port}", self._log_root)
            self._hosts[address] = host, (task := asyncio.create_task(host.run()))
            task.add_done_callback(lambda _: self._hosts.pop(address))
        return self._hosts[address][0]

    def named(self, name: str) -> RqdHost | None:
        stream = self._dispatcher.streams.of_host(name)
        return next(
            (host for host, _ in self._hosts.values() if stream and host.stream is stream), None
        )
