import pytest

import cuefarm
from cuebot_py.store.programs import find_programs


def test_a_cluster_is_never_opened_by_another_major_version(monkeypatch):
    monkeypatch.setenv("CUEFARM_POSTGRES", str(find_programs(None)))
    with pytest.raises(cuefarm.Error, match="bin folder of PostgreSQL 99"):
        find_programs(99)
