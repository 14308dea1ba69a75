from cuefarm.model.agent_messages import Readings, Usage
from cuefarm.wire import agent_pb2 as pb
from cuefarm.wire.codec import decode, encode


def test_a_lazy_field_reads_as_it_was_written_and_a_miss_adds_nothing():
    sent = Readings(attempts={"b": Usage(run_seconds=2), "a": Usage(flags=("idle_gpu",))})
    read = decode(encode(sent, pb.Readings), Readings)
    assert read.attempts.get("c") is None
    assert (read, list(read.attempts)) == (sent, ["a", "b"])
