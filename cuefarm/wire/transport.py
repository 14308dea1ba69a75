"""Channel settings, the headers, and how errors travel as a gRPC status and its trailers."""

import re
from typing import Any

import grpc

from cuefarm import errors
from cuefarm.model.route import Route

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
MAX_REQUEST_BYTES = 4 * 1024 * 1024
TOKEN_HEADER = "authorization"
USER_HEADER = "cuefarm-user-bin"
PROTOCOL_HEADER = "cuefarm-protocol"
_CODE_TRAILER = "cuefarm-error-code"
_FIELD_TRAILER = "cuefarm-error-field-bin"
_LAYER_TRAILER = "cuefarm-error-layer-bin"
_MAX_DETAILS_BYTES = 2000
"""Percent-encoding triples a text at worst, and gRPC may reject trailers of over 8 KiB."""
_MAX_NAME_BYTES = 400
PROTOCOL = 1
"""Raised only for a change that the other side could not pass over safely."""

_COMMON_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Pings are how either end notices a peer that vanished without closing the connection.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # The window is fixed, since gRPC sizes it with pings, and those double a farm's packets.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", MAX_REQUEST_BYTES),
]
_CHANNEL_OPTIONS: list[tuple[str, int | str]] = [
    *_COMMON_OPTIONS,
    # A studio's web proxy is not the way to its own farm.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
_CLIENT_OPTIONS = {"grpc.keepalive_time_ms": 2000}
_HASTY_OPTIONS = _CLIENT_OPTIONS | {
    "grpc.keepalive_timeout_ms": 3000,
    "grpc.http2.ping_timeout_ms": 3000,
}
SERVER_OPTIONS = [
    *_COMMON_OPTIONS,
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    # Otherwise a second server would bind the same port, and get half of the calls.
    ("grpc.so_reuseport", 0),
]

_STATUSES: dict[type[errors.Error], grpc.StatusCode] = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Refused: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Unauthorized: grpc.StatusCode.UNAUTHENTICATED,
    errors.Forbidden: grpc.StatusCode.PERMISSION_DENIED,
    errors.Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.NotReady: grpc.StatusCode.UNAVAILABLE,
    errors.Unreachable: grpc.StatusCode.UNAVAILABLE,
}
_BY_STATUS = {status: cls for cls, status in _STATUSES.items()}
_BY_CODE = {cls.code: cls for cls in _STATUSES}
NO_ANSWER = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,  # what calls in flight get from a server that is stopping
)


def channel_options(route: Route, *, is_agent: bool = False) -> list[tuple[str, int | str]]:
    """Returns gRPC's options for a route.

    A client gives up on a silent connection in time to repeat its call, and within seconds if there
    is another dispatcher to try. Agents are too many to ping so often.
    """
    options = dict(_CHANNEL_OPTIONS)
    if not is_agent:
        options |= _HASTY_OPTIONS if len(route.addresses) > 1 else _CLIENT_OPTIONS
    if route.server_name:
        options["grpc.ssl_target_name_override"] = route.server_name
    return list(options.items())


def credentials(route: Route) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(route.authority.encode() if route.authority else None)


def call_metadata(token: str) -> tuple[tuple[str, str], ...]:
    return (TOKEN_HEADER, f"Bearer {token}"), (PROTOCOL_HEADER, str(PROTOCOL))


def status_of(error: errors.Error) -> grpc.StatusCode:
    return _STATUSES.get(type(error), grpc.StatusCode.INTERNAL)


def details_of(error: errors.Error) -> str:
    """Returns the error's message, cut to what a status can carry."""
    return _cut(str(error), _MAX_DETAILS_BYTES).decode(errors="ignore")


def trailers_of(error: errors.Error) -> tuple[tuple[str, str | bytes], ...]:
    """Returns the trailing metadata that carries the error's `code`, `field` and `layer`."""
    names = {_FIELD_TRAILER: error.field, _LAYER_TRAILER: error.layer}
    given = [(key, _cut(name, _MAX_NAME_BYTES)) for key, name in names.items() if name]
    return (_CODE_TRAILER, error.code), *given


def _cut(text: str, size: int) -> bytes:
    return text.encode(errors="replace")[:size]


def error_of(failure: grpc.RpcError, address: str) -> errors.Error:
    """Returns the error that a failed call stands for."""
    status, details = failure.code(), failure.details() or ""
    cls = class_of(failure)
    if cls is errors.Unreachable:
        return cls(f"Cannot reach the farm at {address}{_hint(details.lower())}")
    if status is grpc.StatusCode.UNIMPLEMENTED:
        return errors.Error(f"The server at {address} lacks this call. Upgrade it.")
    trailers = _trailers(failure)
    field, layer = (
        trailers[key].decode(errors="ignore") if key in trailers else None
        for key in (_FIELD_TRAILER, _LAYER_TRAILER)
    )
    return cls(details, field=field, layer=layer)


def class_of(failure: grpc.RpcError) -> type[errors.Error]:
    """Returns the class that a failure's code names or, without a code that we know, its status."""
    if cls := _BY_CODE.get(_trailers(failure).get(_CODE_TRAILER, "")):
        return cls
    status, details = failure.code(), failure.details() or ""
    cut_short = status is grpc.StatusCode.INTERNAL and "from Core" in details  # while writing
    if status in NO_ANSWER or cut_short:
        # The first release's dispatcher sends no code.
        return errors.NotReady if details.startswith(errors.NOT_READY) else errors.Unreachable
    return _BY_STATUS.get(status, errors.Error)


def _trailers(failure: grpc.RpcError) -> dict[str, Any]:
    pairs: Any = failure.trailing_metadata() or ()
    return dict(tuple(pairs))


def _hint(details: str) -> str:
    """Finds a remedy in gRPC's own account of a failed connection, which is no text for a user."""
    remedy = "Use the whole client.toml that `cuefarm token create` prints."
    if "wrong_version_number" in details:
        return f": it does not speak TLS. {remedy}"
    if "not in peer certificate" in details or "hostname verification" in details:
        return ": its certificate is for another name. Use that name, or set server_name."
    if "certificate_verify_failed" in details:
        return f": its certificate has expired, or is from an authority not trusted here. {remedy}"
    if "socket closed" in details and "failed to connect" in details:
        return f": it hangs up, as it does on a client without TLS. {remedy}"
    correct = "the address (CUEFARM_ADDRESS or CUEFARM_CONFIG)."
    if re.search("dns resolution|errors resolving|lookup failed", details):
        return f": its name is not known here. Put one that is, or its IP number, in {correct}"
    return f". Start `cuefarm up` or `cuefarm server` there, or correct {correct}"
