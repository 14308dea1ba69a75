"""Puts the handlers of commands, queries and watches together as the clients' gRPC service."""

from cuebot_py.rpc.changes import EncodedJob, ProtobufChanges
from cuebot_py.rpc.command_service import CommandCalls
from cuebot_py.rpc.query_service import QueryCalls
from cuebot_py.rpc.watch_service import WatchCalls
from cuebot_py.service.job_board import JobBoard
from cuebot_py.service.service import Service
from cuefarm.wire import farm_pb2_grpc


class FarmService(CommandCalls, QueryCalls, WatchCalls, farm_pb2_grpc.FarmServicer):
    """The clients' gRPC service. Each handler decodes, calls the `Service` and encodes."""

    def __init__(self, service: Service) -> None:
        self._commands = service.commands
        self._queries = service.queries
        self._targets = service.targets
        self._sessions = service.sessions
        self._watches = service.watches
        self._board = JobBoard(EncodedJob.of)
        self._feed = service.watches.new_farm_feed(self._board, ProtobufChanges())
