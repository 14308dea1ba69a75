"""A host that runs nothing, on a real stream: it stops, parks and unparks at once when told to."""

import queue
import threading
from contextlib import suppress

import grpc

from cuefarm.model.agent_messages import Hello, MoveMade, Orders, Outcome, Report, Result
from cuefarm.model.capabilities import GPU_PARKING, PARKING
from cuefarm.wire import agent_pb2, agent_pb2_grpc
from cuefarm.wire.codec import decode, encode
from cuefarm.wire.transport import call_metadata
from tests.support.rig import inventory
from tests.support.waiting import until


class ScriptedHost:
    def __init__(self, studio, name="a", **resources):
        self._studio, self._name = studio, name
        self._reports = queue.SimpleQueue()
        offer = inventory(name, **resources)
        self.report(hello=Hello(name, name, offer, capabilities=(PARKING, GPU_PARKING)))

    def __enter__(self):
        self._channel = grpc.insecure_channel(self._studio.address)
        self._thread = threading.Thread(target=self._obey)
        self._thread.start()
        until(lambda: self._studio.host_state(self._name) == "up")
        return self

    def __exit__(self, *exception):
        self._reports.put(None)
        self._channel.close()
        self._thread.join()

    def report(self, **fields):
        self._reports.put(encode(Report(**fields), agent_pb2.Report))

    def _outgoing(self):
        while True:
            try:
                if (message := self._reports.get(timeout=1)) is None:
                    return
            except queue.Empty:
                message = agent_pb2.Report()  # a sign of life
            yield message

    def _obey(self):
        join = agent_pb2_grpc.AgentLinkStub(self._channel).Join
        with suppress(grpc.RpcError):
            for message in join(self._outgoing(), metadata=call_metadata(self._studio.token)):
                orders = decode(message, Orders)
                self.report(
                    results=[Result(each, Outcome.STOPPED) for each in orders.stops],
                    moves=[MoveMade(move.attempt_id, move.number) for move in orders.moves],
                )
