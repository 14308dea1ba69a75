"""Input that is too large, or made to break something, against a running farm."""

import os
import pty
import queue
import subprocess
from contextlib import ExitStack

import grpc
import pytest
from google.protobuf import message_factory

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.model.agent_messages import (
    CardReading,
    Hello,
    Outcome,
    Readings,
    Report,
    Result,
    Usage,
)
from cuefarm.model.spec import DependencySpec
from cuefarm.wire import agent_pb2, agent_pb2_grpc, farm_pb2
from cuefarm.wire.codec import encode
from cuefarm.wire.transport import call_metadata
from tests.support.rig import inventory
from tests.support.studio import CUEFARM, Studio
from tests.support.waiting import until

SERVICE = farm_pb2.DESCRIPTOR.services_by_name["Farm"]
OUR_REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"}
TEXTS = ["a\0b", "'; DROP TABLE jobs; --", "%(x)s :x \\", "\x1b[2J", "9" * 5000]


def job_with(layers=1, job=(), **fields):
    made = cuefarm.Job("job", paused=True, **dict(job))
    for number in range(layers):
        made.add_layer(f"layer{number}", **{"command": "x {frames}"} | fields)
    return made


def on_first(count, **rule):
    rule = DependencySpec(on_layer="layer0", **rule)
    (job := job_with(frames="1-1000000")).add_layer(
        "last", "x", frames="1-1000000", after=[cuefarm.Dependency(rule)] * count
    )
    return job


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: job_with(frames="1-999999999999"), "beyond 999,999,999"),
        (lambda: job_with(frames="1-999999999"), "more than 1,000,000 frames"),
        (lambda: job_with(11, frames="1-1000000"), "over 10,000,000 frames"),
        (lambda: job_with(2001), "over 2,000 layers"),
        (lambda: job_with(command="x" * 100_001), "over 100,000 bytes"),
        (lambda: job_with(command=["x" * 99_000] * 11), "over 1,000,000 bytes"),
        (lambda: job_with(command=["{frame:99}" * 9000] * 2), "tokens filled in"),
        (lambda: job_with(env={f"V{n}": "x" * 99_000 for n in range(11)}), "env is over"),
        (lambda: job_with(50, env={"V": "x" * 99_000}), "over 4 MiB"),
        (lambda: job_with(tags=[f"t{n}" for n in range(101)]), "over 100 tags"),
        (lambda: on_first(10_001), "over 10,000 dependencies"),
        (lambda: on_first(2, on_frames="1-600000"), "name over 1,000,000 frames"),
        (lambda: on_first(1000, when="each_frame"), "500,000,000 frame checks"),
    ],
)
def test_a_job_beyond_a_limit_is_refused_by_its_name(shared, make, limit):
    with pytest.raises(cuefarm.InvalidInput, match=limit):
        shared.farm.submit(make())


def spoilt(message):
    """Copies of it, each with one field made as awkward as its type allows."""
    for field in message.DESCRIPTOR.fields:
        kind, now = field.message_type, getattr(message, field.name)
        if kind and kind.GetOptions().map_entry:
            is_text = not kind.fields[1].message_type
            values = (
                [{t: "x"} for t in TEXTS] + [{k: t} for k in now for t in TEXTS] if is_text else []
            )
            values += [] if is_text else [{k: v} for k in now for v in spoilt(now[k])]
        elif kind:
            values = (
                spoilt(now[0] if now else message_factory.GetMessageClass(kind)())
                if field.is_repeated
                else spoilt(now)
            )
        else:
            values = {
                field.CPPTYPE_STRING: TEXTS if field.type == field.TYPE_STRING else [],
                field.CPPTYPE_INT32: [-(2**31), 2**31 - 1],
                field.CPPTYPE_INT64: [-(2**63), 2**63 - 1],
                field.CPPTYPE_DOUBLE: [float("nan"), float("inf"), 1e308, -1e308],
            }.get(field.cpp_type, [])
        for value in values:
            listed = field.is_repeated and not isinstance(value, dict)
            (copy := type(message)()).CopyFrom(message)
            copy.ClearField(field.name)
            copy.MergeFrom(type(message)(**{field.name: [value] if listed else value}))
            yield copy


@pytest.mark.parametrize("method", [*SERVICE.methods], ids=lambda method: method.name)
def test_no_field_of_any_call_reaches_the_transaction_that_others_share(shared, method):
    job = shared.farm.submit(job_with(2, env={"A": "b"}))
    sound = {
        "job": job.id, "host": "a", "layer": "layer0", "text": "x", "count": 1, "attempt": 1,
        "kind": "service", "name": "x", "role": "artist", "digest": "0" * 64, "reclaimed": True,
        "settings": {"cores": "1"}, "edits": {"retries": "1"},
        "dependencies": [{"on_layer": "layer1", "when": "each_frame", "on": "any"}],
    }  # fmt: skip
    if method.input_type.name == "SubmitJobRequest":
        sound["job"] = encode(job_spec(job_with(env={"A": "b"})), farm_pb2.JobSpec)
    fields = {key: sound[key] for key in sound.keys() & method.input_type.fields_by_name.keys()}
    with grpc.insecure_channel(shared.address) as channel:
        call = channel.unary_stream(f"/{SERVICE.full_name}/{method.name}")
        for request in spoilt(message_factory.GetMessageClass(method.input_type)(**fields)):
            try:
                next(call(request.SerializeToString(), metadata=call_metadata(shared.token)), None)
            except grpc.RpcError as failure:
                assert failure.code().name in OUR_REFUSALS, (request, failure.details())  # noqa: PT017
    shared.farm.host("a").lend()
    assert "not ready" not in shared.server.output()


def test_nor_does_any_field_of_an_agents_report(studio):
    job = studio.submit("x", frames="1-5000", gpus=1, retries=0)
    offer = inventory("odd", cards=[24], faults={"other": "x"})
    hello = encode(Report(Hello("odd", "odd", offer)), agent_pb2.Report)
    results = [Result("", Outcome.SUCCEEDED, usage=Usage(1.0)), Result("", Outcome.EVICTED)]
    reading = Readings({"GPU-odd-0": CardReading(1)})
    news = [Report(results=[each]) for each in results] + [Report(readings=reading)]
    news = [encode(each, agent_pb2.Report) for each in [*news, Report(inventory=offer)]]
    reports = [each for kind in news for each in spoilt(kind) if len(each.ListFields()) == 1]
    heard = 0
    with grpc.insecure_channel(studio.address) as channel:
        for report in reports:
            (sent := queue.SimpleQueue()).put(hello)
            join = agent_pb2_grpc.AgentLinkStub(channel).Join
            orders = join(iter(sent.get, None), metadata=call_metadata(studio.token))
            try:
                launches = next(orders).launches
                for result in report.results if launches else ():
                    result.attempt_id = result.attempt_id or launches[0].attempt_id
                sent.put(report)
                sent.put(agent_pb2.Report(results=[{"attempt_id": "end", "outcome": "lost"}]))
                heard += any("end" in each.acknowledged for each in orders)
            except grpc.RpcError as failure:
                assert failure.code().name in OUR_REFUSALS, (report, failure.details())  # noqa: PT017
            sent.put(None)
            orders.cancel()
    assert heard > len(reports) / 2
    assert (bool(job.attempts()), bool(studio.farm.usage())) == (True, True)
    assert "not ready" not in studio.server.output()


def test_a_farm_whose_cards_are_read_in_batches_lists_each_once_with_its_load(studio):
    with grpc.insecure_channel(studio.address) as channel, ExitStack() as stack:
        for name in "abcdefghi":
            hello = Hello(name, name, inventory(name, cards=[24] * 256))
            (sent := queue.SimpleQueue()).put(encode(Report(hello), agent_pb2.Report))
            join = agent_pb2_grpc.AgentLinkStub(channel).Join
            next(orders := join(iter(sent.get, None), metadata=call_metadata(studio.token)))
            stack.callback(orders.cancel)
            stack.callback(sent.put, None)
        listed, snapshot = studio.farm.gpus(), next(studio.farm.watch())
    assert list(snapshot.gpus) == listed
    assert (len({gpu.uuid for gpu in listed}), {gpu.load for gpu in listed}) == (9 * 256, {0})


def test_a_token_over_its_quota_is_told_so_and_starves_no_other(tmp_path):
    with Studio(tmp_path, "--max-rate", "3", "--max-watchers", "2") as studio, ExitStack() as stack:
        greedy = stack.enter_context(cuefarm.connect(config=studio.config_for("g", "viewer")))
        watches = [greedy.watch() for _ in range(3)]
        with pytest.raises(cuefarm.Refused, match="limit of 2 open watches"):
            list(map(next, watches))
        with pytest.raises(cuefarm.Refused, match="limit of 3 calls a second"):
            [greedy.settings() for _ in range(10_000)]
        assert next(studio.farm.watch()).snapshot


def test_users_text_stays_text_in_a_terminal_and_a_spreadsheet(shared):
    code = "\x1b]0;owned\x07"
    job = shared.submit(
        f"printf '{code}\\033[31mred'; exit 1", show="=1+1", retries=0, name="a\u202eb"
    )
    job.comment(code)
    job.wait(60)

    def on_a_terminal(*arguments):
        ours, theirs = pty.openpty()
        subprocess.run([*CUEFARM, *arguments], env=shared.env, stdout=theirs, stderr=theirs)
        with os.fdopen(ours, "rb", buffering=0) as screen, os.fdopen(theirs):
            return screen.read(1 << 16).decode()

    for command in ("history", "logs", "wait", "failures"):
        shown = on_a_terminal(command, job.id)
        assert ("\x1b]" in shown, "\u202e" in shown, "owned" in shown) == (False, False, True)
    assert "\x1b[31mred" in on_a_terminal("logs", job.id)
    assert until(lambda: "\n'=1+1," in shared.cli("usage", "--csv").stdout)
