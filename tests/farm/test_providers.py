"""Hosts that a pair of commands starts and stops."""

import pytest

import cuefarm
from cuefarm.client.config import read_config_file
from tests.support.lender import calls, lending_studio, processes_in
from tests.support.studio import gated
from tests.support.waiting import is_alive, number_in, until


def test_a_queue_borrows_hosts_which_are_listed_billed_and_given_back_with_their_tokens(tmp_path):
    (tmp_path / "before-start").write_text("until [ -e boot ]; do sleep 0.05; done")
    env = {"CUEFARM_ADDRESS": "localhost:1", "PGPASSWORD": "secret", "CLOUD_KEY": "k"}
    env["SCANCEL_PARTITION"] = "other"
    with lending_studio(tmp_path, env=env, tags=["spot"]) as studio:
        del studio.env["CUEFARM_ADDRESS"]
        job = studio.submit(gated(), frames="1-3", tags="spot")
        until(lambda: len(calls(studio)) == 2)
        listed = [(x["name"], x["state"], x["loan"]) for x in studio.json("hosts")]
        assert listed == [("cloud-1", "down", "starting"), ("cloud-2", "down", "starting")]
        assert [wait.kind for wait in job.why()] == ["host_starting"]
        with pytest.raises(cuefarm.Refused, match="has a provider"):
            studio.farm.pool("cloud").delete()
        config = read_config_file(path := studio.server.data / "borrowed/cloud-1.toml")
        assert path.stat().st_mode & 0o077 == 0

        (tmp_path / "boot").touch()
        number_in(tmp_path / "pid.2")
        with cuefarm.connect(config=path) as as_host:
            assert [host.name for host in as_host.hosts()] == ["cloud-1"]
        (tmp_path / "open").touch()
        assert job.wait(60).state == "succeeded"
        until(lambda: not studio.farm.hosts() and not processes_in(tmp_path))

        assert sorted(calls(studio)) == [
            f"{x} cloud-{n}" for x in ("start", "stop") for n in (1, 2)
        ]
        with pytest.raises(cuefarm.Unauthorized, match="revoked"):
            cuefarm.connect(config["address"], config["token"]).hosts()
        given = (tmp_path / "cloud-1.env").read_text()
        assert ("CLOUD_KEY=k" in given, "secret" in given, path.exists()) == (True, False, False)
        assert "SCANCEL_PARTITION" not in given
        [usage] = studio.json("usage", "--by", "provider")
        assert 0 < usage["core_hours_borrowed"] < usage["host_hours_borrowed"]


@pytest.mark.e2e
def test_a_command_that_hangs_or_fails_raises_an_alert_and_is_tried_again(tmp_path):
    (tmp_path / "before-start").write_text('cat "$CUEFARM_CONFIG"; echo $$ > hung; sleep 1000')
    (tmp_path / "before-stop").write_text("echo no such zone >&2; exit 3")
    with lending_studio(tmp_path, command_timeout="1s", max_hosts=1) as studio:
        job = studio.submit("true")
        [host] = until(lambda: [each for each in studio.farm.hosts() if each.loan_trouble])
        assert (host.loan, host.loan_trouble) == (
            "stopping",
            "its stop command ended with status 3",
        )
        assert not is_alive(number_in(tmp_path / "hung"))
        for name in ("before-start", "before-stop"):
            (tmp_path / name).unlink()
        assert job.wait(60).state == "succeeded"
        alerts = [entry.text for entry in studio.farm.history() if entry.kind == "alert"]
        phrases = "its start command took over 1.0s", "may still be running", "works again"
        assert all(words in alert for words, alert in zip(phrases, alerts, strict=True))
        log = studio.server.output()
        assert ("no such zone" in log, 'token = "(a token)"' in log) == (True, True)
