"""The process in which a policy runs. It starts with the server's socket as its output."""

import faulthandler
import os
import pickle
import socket
import sys
from pathlib import Path

from cuebot_py.house_rules.messages import LENGTH, packed
from cuebot_py.house_rules.policy_file import PolicyFile


def main() -> None:
    server = socket.socket(fileno=os.dup(1))
    os.dup2(2, 1)  # what the policy prints goes to the server's log
    faulthandler.enable()
    sys.dont_write_bytecode = True  # its dates would miss two saves in one second
    policy = PolicyFile(Path(sys.argv[1]))
    server.sendall(packed(policy.load()))
    with server, server.makefile("rb") as requests:
        while head := requests.read(LENGTH.size):
            request = pickle.loads(requests.read(*LENGTH.unpack(head)))
            server.sendall(packed(policy.answer(request)))


if __name__ == "__main__":
    main()
