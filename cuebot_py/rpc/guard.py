"""What every call passes through: the token is checked, and our errors become status codes."""

import hmac
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import grpc
import sqlalchemy as sa

from cuebot_py.store.database import first_line
from cuefarm.errors import NOT_READY, Error, Unauthorized, Unreachable
from cuefarm.wire.transport import TOKEN_HEADER, status_of, token_metadata

Context = grpc.aio.ServicerContext[Any, Any]


class Guard(grpc.aio.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._expected = dict(token_metadata(token))[TOKEN_HEADER].encode()

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = await continuation(handler_call_details)
        if handler is None:
            return None
        offered = dict(handler_call_details.invocation_metadata).get(TOKEN_HEADER, "")
        kind = "_".join(
            "stream" if streams else "unary"
            for streams in (handler.request_streaming, handler.response_streaming)
        )
        method = getattr(handler, kind)

        async def unary(request: Any, context: Context) -> Any:
            async with self._guarded(str(offered), context):
                return await method(request, context)

        async def stream(request: Any, context: Context) -> None:
            async with (
                self._guarded(str(offered), context),
                aclosing(method(request, context)) as replies,
            ):
                async for reply in replies:
                    # Not yielded: gRPC would leave a generator that it abandons to the collector,
                    # and a host would count as connected until then.
                    try:
                        await context.write(reply)
                    except grpc.aio.InternalError:  # the caller has gone
                        return

        return handler._replace(**{kind: stream if handler.response_streaming else unary})

    @asynccontextmanager
    async def _guarded(self, offered: str, context: Context) -> AsyncIterator[None]:
        try:
            if not hmac.compare_digest(offered.encode(), self._expected):
                raise Unauthorized("The farm refused the token. Use the one in its client.toml.")
            try:
                yield
            except sa.exc.OperationalError as error:
                cause = first_line(error)
                raise Unreachable(f"{NOT_READY}: its database failed ({cause}).") from None
        except Error as error:
            await context.abort(status_of(error), str(error)[:2000])
