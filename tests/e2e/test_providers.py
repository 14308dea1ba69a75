import pytest

from tests.support.lender import calls, lending_studio, processes_in
from tests.support.studio import gated, runs_of
from tests.support.waiting import number_in, until

pytestmark = pytest.mark.e2e


def test_a_standby_takes_over_the_borrowed_hosts_and_gives_them_back(tmp_path, postgres):
    with lending_studio(tmp_path, env={"CUEFARM_DATABASE": postgres.url}) as studio:
        studio.add_standby()
        job = studio.submit(gated(), frames="1-2", retries=0)
        for frame in (1, 2):
            number_in(tmp_path / f"pid.{frame}")
        studio.server.kill()
        (tmp_path / "open").touch()
        assert job.wait(60).state == "succeeded"
        until(lambda: not studio.farm.hosts() and not processes_in(tmp_path))
        assert sorted(calls(studio)) == [
            f"{x} cloud-{n}" for x in ("start", "stop") for n in (1, 2)
        ]
        assert (runs_of(studio, 1), runs_of(studio, 2)) == (1, 1)
