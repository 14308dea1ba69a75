"""The process in which a policy runs."""

import sys
from pathlib import Path

from cuebot_py.house_rules.policy_file import PolicyFile
from cuebot_py.startup.workers import serve

if __name__ == "__main__":
    sys.dont_write_bytecode = True  # its dates would miss two saves in one second
    policy = PolicyFile(Path(sys.argv[1]))
    serve(policy.answer, greet=policy.load)
