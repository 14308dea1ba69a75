"""The private PostgreSQL of a dispatcher that is root, which runs as another account."""

import subprocess
import sys

import pytest

from cuebot_py.store.embedded import EmbeddedPostgres
from cuebot_py.store.programs import find_programs
from cuefarm.errors import Error
from tests.support.needs import as_root

pytestmark = as_root

WITH_A_DEADLY_FORK_HANDLER = """
import ctypes, pathlib, sys
from cuebot_py.store.embedded import EmbeddedPostgres

libc = ctypes.CDLL(None)
libc.__register_atfork(None, None, libc.abort, None)
postgres = EmbeddedPostgres(pathlib.Path(sys.argv[1]))
try:
    postgres.ensure_running()
finally:
    postgres.stop()
"""


def test_it_is_started_without_running_fork_handlers(tmp_path):
    """Those of gRPC only sometimes hang or crash the child, so one that always does stands in."""
    command = [sys.executable, "-c", WITH_A_DEADLY_FORK_HANDLER, tmp_path / "postgres"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "postgres/cluster/PG_VERSION").stat().st_uid != 0


def test_programs_that_only_root_can_reach_are_refused_with_the_remedy(tmp_path, monkeypatch):
    (closed := tmp_path / "closed").mkdir(0o700)
    for program in find_programs(None).iterdir():
        (closed / program.name).symlink_to(program)
    monkeypatch.setattr("cuebot_py.store.embedded.find_programs", lambda version: closed)
    postgres = EmbeddedPostgres(tmp_path / "postgres")
    with pytest.raises(Error, match=r"initdb: Permission denied. Set CUEFARM_POSTGRES"):
        postgres.ensure_running()
    postgres.stop()
