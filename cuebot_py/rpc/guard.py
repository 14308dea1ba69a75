"""What every call passes through: it is admitted or refused, and our errors become status codes."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager, nullcontext
from typing import Any

import grpc
from google.protobuf.message import Message

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.service.access import CALLER, Caller
from cuebot_py.service.authentication import Authenticator
from cuebot_py.service.quotas import Quotas
from cuefarm.errors import LACKS_FEATURE, Error, InvalidInput, Refused
from cuefarm.wire import transport

Context = grpc.aio.ServicerContext[Any, Any]

_PROTOCOLS = range(1, transport.PROTOCOL + 1)
"""The versions of the protocol that are served."""
_OPEN_CALLS = (
    "/cuefarm.v1.AgentLink/AwaitLead",
    "/grpc.health.v1.Health/Check",
    "/grpc.health.v1.Health/Watch",
)
"""These need no token, and tell only whether this dispatcher leads."""


class Guard(grpc.aio.ServerInterceptor):
    """Checks each call's protocol, token, rate and role, before its message is read."""

    def __init__(
        self, dispatcher: Dispatcher, authenticator: Authenticator, quotas: Quotas
    ) -> None:
        self._dispatcher = dispatcher
        self._authenticator = authenticator
        self._quotas = quotas

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        self._dispatcher.arrivals.note()
        handler = await continuation(handler_call_details)
        if handler is None or handler_call_details.method in _OPEN_CALLS:
            return handler
        call = handler_call_details.method.rpartition("/")[2]
        try:
            caller = await self._admit(call, dict(handler_call_details.invocation_metadata))
        except Error as error:
            self._dispatcher.counters.refusals.labels(transport.status_of(error).name.lower()).inc()
            return _refusing(error)
        return self._serving(handler, caller)

    async def _admit(self, call: str, metadata: Mapping[str, str | bytes]) -> Caller:
        _check_protocol(str(metadata.get(transport.PROTOCOL_HEADER, 1)))
        self._dispatcher.require_leading()
        authorization = str(metadata.get(transport.TOKEN_HEADER, ""))
        caller = await self._authenticator.authenticate(authorization, _login(metadata))
        if call != "Join":  # after a failover, every host that shares the token comes at once
            self._quotas.charge(caller.digest)
        caller.require_call(call)  # the service does too, but only once the message is read
        return caller

    def _serving(self, handler: Any, caller: Caller) -> Any:
        is_agent = handler.request_streaming
        kind = "_".join(
            "stream" if streams else "unary" for streams in (is_agent, handler.response_streaming)
        )
        method = getattr(handler, kind)

        async def unary(request: Any, context: Context) -> Any:
            async with _as(caller, context):
                return await method(_checked(request), context)

        async def stream(request: Any, context: Context) -> None:
            async with (
                _as(caller, context),
                aclosing(method(request if is_agent else _checked(request), context)) as replies,
            ):
                with nullcontext() if is_agent else self._quotas.stream(caller.digest):
                    async for reply in replies:
                        # The token may have been revoked since the call began.
                        self._authenticator.token_with(caller.digest)
                        # Not yielded: gRPC would leave a generator that it abandons to the
                        # collector, and a host would count as connected until then.
                        try:
                            await context.write(reply)
                        except grpc.aio.InternalError:  # the caller has gone
                            return
                        del reply  # a snapshot is large, and the next reply may be far off

        def serialize(reply: Message | bytes) -> bytes:
            """Encodes a reply. What goes to many callers comes encoded already."""
            return reply if isinstance(reply, bytes) else reply.SerializeToString()

        served = {kind: stream if handler.response_streaming else unary}
        return handler._replace(response_serializer=serialize, **served)


def _refusing(error: Error) -> Any:
    """Makes a handler that refuses.

    It is a stream whatever the call is, so that a stranger's message is never read.
    """

    async def refuse(requests: object, context: Context) -> None:
        await _abort(context, error)

    return grpc.stream_stream_rpc_method_handler(refuse)


@asynccontextmanager
async def _as(caller: Caller, context: Context) -> AsyncIterator[None]:
    CALLER.set(caller)
    try:
        yield
    except Error as error:
        await _abort(context, error)


async def _abort(context: Context, error: Error) -> None:
    await context.abort(
        transport.status_of(error), transport.details_of(error), transport.trailers_of(error)
    )


def _checked(request: Message) -> Message:
    if (size := request.ByteSize()) > transport.MAX_REQUEST_BYTES:
        raise InvalidInput(
            f"The request is over {transport.MAX_REQUEST_BYTES >> 20} MiB. Split it."
        )
    request.DiscardUnknownFields()
    if request.ByteSize() < size:  # a newer client's wish must not be dropped in silence
        raise Refused(LACKS_FEATURE)
    return request


def _check_protocol(spoken: str) -> None:
    if spoken not in map(str, _PROTOCOLS):
        is_newer = spoken.isdecimal() and int(spoken[:9]) > _PROTOCOLS[-1]
        raise Refused(
            f"This program speaks protocol {spoken[:9]}, and the dispatcher {_PROTOCOLS[0]} to "
            f"{_PROTOCOLS[-1]}. Upgrade {'the server' if is_newer else 'this program'}."
        )


def _login(metadata: Mapping[str, str | bytes]) -> str:
    name = metadata.get(transport.USER_HEADER, b"")
    text = name.decode(errors="replace") if isinstance(name, bytes) else name
    return "".join(filter(str.isprintable, text))[:100]
