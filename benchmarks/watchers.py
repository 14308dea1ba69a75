"""Runs clients that watch the whole farm and throw away what they hear. It is run as a program."""

import sys
import threading

import grpc

from cuefarm.client.config import load_config
from cuefarm.wire.transport import call_metadata, channel_options


def _watch() -> None:
    config = load_config()
    with grpc.insecure_channel(str(config.route), channel_options(config.route)) as channel:
        watch: grpc.UnaryStreamMultiCallable[bytes, bytes]
        watch = channel.unary_stream("/cuefarm.v1.Farm/Watch")
        for number, _ in enumerate(watch(b"", metadata=call_metadata(config.token))):
            if number == 0:
                sys.stdout.write("has a snapshot\n")
                sys.stdout.flush()


if __name__ == "__main__":
    for _ in range(int(sys.argv[1])):
        threading.Thread(target=_watch).start()
