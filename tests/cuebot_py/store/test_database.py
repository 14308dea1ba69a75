import os
import signal

import pytest

from cuebot_py.store.database import parse_url
from cuebot_py.store.embedded import EmbeddedPostgres
from cuefarm.errors import InvalidInput
from tests.support.waiting import is_alive


@pytest.mark.parametrize(
    ("text", "ports"),
    [
        ("postgresql://u@db1,db2/c?port=5433", "5433,5433"),
        ("host=db1,db2,db3 port=5433", "5433,5433,5433"),
        ("postgresql://u@db1:5433,db2:5434/c", "5433,5434"),
        ("postgresql://u@db1:5433/c", "5433"),
    ],
)
def test_one_port_serves_every_host(text, ports):
    assert parse_url(text).query["port"] == ports


def test_too_few_ports_are_refused():
    with pytest.raises(InvalidInput, match="--database"):
        parse_url("host=db1,db2,db3 port=1,2")


def test_postgresql_is_stopped_by_a_python_that_has_no_pidfds(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    monkeypatch.delattr(signal, "pidfd_send_signal", raising=False)
    postgres = EmbeddedPostgres(tmp_path / "postgres")
    try:
        postgres.ensure_running()
        pid = int((tmp_path / "postgres/cluster/postmaster.pid").read_text().split()[0])
    finally:
        postgres.stop()
    assert not is_alive(pid)
