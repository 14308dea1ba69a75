"""The port that OpenCue's clients dial. They bring no token, so their address admits them."""

import importlib
import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from cuebot_py.opencue.calls import HANDLERS, PEER, RQDS, Unsupported
from cuebot_py.opencue.rqd.hosts import RqdHosts
from cuebot_py.service.access import CALLER, Caller
from cuebot_py.service.quotas import Quotas
from cuebot_py.service.service import Service
from cuefarm.errors import Error, Forbidden, InvalidInput
from cuefarm.model.records.settings import TokenInfo
from cuefarm.wire.transport import MAX_REQUEST_BYTES, details_of, status_of

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_Network = ipaddress.IPv4Network | ipaddress.IPv6Network
PROTOS = "cue job host show service limit facility depend subscription report rqd"
_HANDLERS = """
    jobs layers frames reordering updated_frames depends comments hosts shows allocations settings
    rqd.reports
"""
_OPTIONS = [("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)]
_NAME = "opencue"
_REPORTS = "RqdReport."
"""These are never turned away for the moment, since RQD would not send a result again."""

for _module in PROTOS.split():
    importlib.import_module(f"opencue_proto.{_module}_pb2")
for _module in _HANDLERS.split():
    importlib.import_module(f"{__package__}.{_module}")


def served_calls() -> list[str]:
    return sorted(HANDLERS)


def parse_networks(texts: Sequence[str]) -> list[_Network]:
    try:
        return [ipaddress.ip_network(text.strip()) for text in texts]
    except ValueError as error:
        raise InvalidInput(f"--opencue-allow: {error}. Write it like 10.1.0.0/16.") from None


def is_admitted(address: _Address, networks: Sequence[_Network]) -> bool:
    return address.is_loopback or any(address in network for network in networks)


class Port(grpc.GenericRpcHandler):
    """Serves OpenCue's calls, to the networks that are allowed and within one role."""

    def __init__(
        self,
        service: Service,
        rqds: RqdHosts | None,
        role: str,
        networks: list[_Network],
        quotas: Quotas,
    ) -> None:
        self._service, self._rqds = service, rqds
        self._networks, self._quotas = networks, quotas
        self._token = TokenInfo(_NAME, role, None, None, datetime.now(UTC))
        self.server = grpc.aio.server(handlers=[self], options=_OPTIONS)

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        interface, _, method = handler_call_details.method.lstrip("/").partition("/")
        call = f"{interface.rpartition('.')[2].removesuffix('Interface')}.{method}"

        async def serve(request: bytes, context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
            try:
                CALLER.set(self._admit(context.peer(), call))
                RQDS.set(self._rqds)
                return await self._answer(f"{interface}.{method}", call, request)
            except Unsupported as what:
                detail = f"Cuefarm does not serve {call}{f' for {what}' if what.args else ''}."
                await context.abort(grpc.StatusCode.UNIMPLEMENTED, details_of(Error(detail)))
            except Error as error:
                await context.abort(status_of(error), details_of(error))

        return grpc.unary_unary_rpc_method_handler(serve)

    def _admit(self, peer: str, call: str) -> Caller:
        address = ipaddress.ip_address(
            unquote(peer).partition(":")[2].rpartition(":")[0].strip("[]")
        )
        address = getattr(address, "ipv4_mapped", None) or address
        if not is_admitted(address, self._networks):
            raise Forbidden(f"{address} may not use this port. Ask an admin for --opencue-allow.")
        PEER.set(str(address))
        if not call.startswith(_REPORTS):
            self._quotas.charge(str(address))
        return Caller(_NAME, self._token, f"{_NAME} {self._token.role} at {address}")

    async def _answer(self, full_name: str, call: str, request: bytes) -> bytes:
        try:
            handler, method = HANDLERS[call], descriptor_pool.Default().FindMethodByName(full_name)
        except KeyError:
            raise Unsupported from None
        try:
            message = message_factory.GetMessageClass(method.input_type).FromString(request)
        except DecodeError:
            raise InvalidInput(f"That is not a request for {call}.") from None
        if not call.startswith(_REPORTS):
            self._service.dispatcher.require_leading()
        fields = await handler(self._service, message)
        reply = message_factory.GetMessageClass(method.output_type)(**fields or {})
        return bytes(reply.SerializeToString())
