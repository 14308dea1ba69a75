"""Channel settings, the token's header, and how errors travel as gRPC status codes."""

import grpc

from cuefarm import errors

MAX_MESSAGE_BYTES = 64 * 1024 * 1024
MAX_JOB_BYTES = 4 * 1024 * 1024
TOKEN_HEADER = "authorization"
USER_HEADER = "cuefarm-user-bin"

_COMMON_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Pings are how either end notices a peer that vanished without closing the connection.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]
CHANNEL_OPTIONS = [
    *_COMMON_OPTIONS,
    # A studio's web proxy is not the way to its own farm.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
SERVER_OPTIONS = [
    *_COMMON_OPTIONS,
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    # Otherwise a second server would bind the same port, and get half of the calls.
    ("grpc.so_reuseport", 0),
]

_CODES: dict[type[errors.Error], grpc.StatusCode] = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Refused: grpc.StatusCode.FAILED_PRECONDITION,
    errors.Unauthorized: grpc.StatusCode.UNAUTHENTICATED,
    errors.Unreachable: grpc.StatusCode.UNAVAILABLE,
}
_CLASSES = {code: cls for cls, code in _CODES.items()}
_NO_ANSWER = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED,  # what calls in flight get from a server that is stopping
)


def token_metadata(token: str) -> tuple[tuple[str, str]]:
    return ((TOKEN_HEADER, f"Bearer {token}"),)


def status_of(error: errors.Error) -> grpc.StatusCode:
    return _CODES.get(type(error), grpc.StatusCode.INTERNAL)


def error_of(failure: grpc.RpcError, address: str) -> errors.Error:
    code, details = failure.code(), failure.details() or ""
    cut_short = code is grpc.StatusCode.INTERNAL and "from Core" in details  # while writing
    if (code in _NO_ANSWER or cut_short) and not details.startswith(errors.NOT_READY):
        return errors.Unreachable(
            f"Cannot reach the farm at {address}. Start `cuefarm server` there, or correct "
            "the address (CUEFARM_ADDRESS or CUEFARM_CONFIG)."
        )
    if code is grpc.StatusCode.UNIMPLEMENTED:
        return errors.Error(f"The server at {address} lacks this call. Upgrade it.")
    return _CLASSES.get(code, errors.Error)(details)
