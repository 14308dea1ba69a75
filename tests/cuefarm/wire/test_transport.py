"""Errors on their way through a real gRPC call."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from cuefarm import errors
from cuefarm.wire import transport


def sent(error, with_trailers=True):
    """The error as the caller gets it."""

    def fail(request, context):
        if with_trailers:
            context.set_trailing_metadata(transport.trailers_of(error))
        context.abort(transport.status_of(error), transport.details_of(error))

    methods = {"Fail": grpc.unary_unary_rpc_method_handler(fail)}
    with ThreadPoolExecutor(1) as threads:
        server = grpc.server(threads, [grpc.method_handlers_generic_handler("Test", methods)])
        address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            with (
                grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
                pytest.raises(grpc.RpcError) as failure,
            ):
                channel.unary_unary("/Test/Fail")(b"")
        finally:
            server.stop(None).wait()
    return transport.error_of(failure.value, address)


@pytest.mark.parametrize(
    "cls",
    [
        errors.Error,
        errors.InvalidInput,
        errors.NotFound,
        errors.Refused,
        errors.Overloaded,
        errors.Unauthorized,
        errors.Forbidden,
        errors.NotReady,
    ],
)
def test_an_error_keeps_its_class_and_its_field_whatever_its_words(cls):
    error = sent(cls("Any words at all.", field="gpu_share", layer="étude"))
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert (type(each), str(each)) == (cls, "Any words at all.")
        assert (each.field, each.layer) == ("gpu_share", "étude")


def test_a_dispatcher_that_sends_no_code_is_known_to_be_not_ready_by_its_words():
    standby = errors.NotReady("The dispatcher is not ready: it is a standby.")
    assert type(sent(standby, with_trailers=False)) is errors.NotReady
    assert type(sent(errors.NotReady("Other words."), with_trailers=False)) is errors.Unreachable


@pytest.mark.parametrize("letter", ["a", "é", "渲"])
def test_a_long_message_in_any_script_arrives_cut_short_and_as_the_same_error(letter):
    text = letter * 5000
    error = sent(errors.NotFound(text, field=text, layer=text))
    assert type(error) is errors.NotFound
    assert len(str(error)) > 600
    assert text.startswith(str(error))
