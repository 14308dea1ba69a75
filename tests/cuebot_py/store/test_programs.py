import pytest

import cuefarm
from cuebot_py.store.programs import find_programs
from tests.support.studio import Studio


def test_a_cluster_is_never_opened_by_another_major_version(monkeypatch):
    monkeypatch.setenv("CUEFARM_POSTGRES", str(find_programs(None)))
    with pytest.raises(cuefarm.Error, match="bin folder of PostgreSQL 99"):
        find_programs(99)


def test_a_tests_farm_finds_postgresql_where_the_caller_says(tmp_path, monkeypatch):
    for name in ("POSTGRES", "CACHE", "TOKEN"):
        monkeypatch.setenv(f"CUEFARM_{name}", name)
    env = Studio(tmp_path).env
    assert [env.get(f"CUEFARM_{name}") for name in ("POSTGRES", "CACHE", "TOKEN")] == [
        "POSTGRES",
        "CACHE",
        None,
    ]
