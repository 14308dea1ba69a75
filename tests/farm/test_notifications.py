"""Targets as an admin and an artist use them, with a real dispatcher and real receivers."""

import getpass
import re

import pytest

import cuefarm
from tests.support.receivers import SECRET, Mail, Web
from tests.support.studio import Studio
from tests.support.waiting import until

DIRECT = {"no_proxy": "127.0.0.1"}


def test_an_admin_defines_targets_and_an_artist_is_told_why_a_job_failed(tmp_path):
    with Studio(tmp_path, env=DIRECT) as studio, Web() as web, Mail() as mail:
        studio.add_agent()
        admin, login = studio.farm, getpass.getuser()
        said = studio.cli("target", "set", "hook", "--url", web.url, "--events", "job_finished")
        admin.target("ann").set(url=mail.url())
        admin.target("ann").test()
        assert "test of the target 'ann'" in mail.letters.pop()["Subject"]
        admin.target("off").set(url=f"http://127.0.0.1:1/{SECRET}")
        refusal = studio.cli("target", "test", "off", status=1).stderr
        assert "cannot be reached: Connection refused" in refusal
        with pytest.raises(cuefarm.InvalidInput, match="not a whole email URL"):
            admin.target("off").set(url="mailto://127.0.0.1:1")
        with pytest.raises(cuefarm.Refused, match="settings --webhook"):
            admin.target("(webhook)").delete()
        with cuefarm.connect(config=studio.config_for("w", "wrangler")) as wrangler:
            ann = wrangler.target("ann")
            for change in (lambda: ann.set(events="all"), ann.delete, ann.test):
                with pytest.raises(cuefarm.Unauthorized):
                    change()

        artist = {"CUEFARM_CONFIG": str(studio.config_for("artist", "artist", user=login))}
        (file := tmp_path / "job.yaml").write_text(
            "name: shot\nmetadata: {ticket: 412}\nnotify: [anne]\nlayers:\n"
            "- {name: main, retries: 0, command: 'echo Error: no wood.png; false'}\n"
        )
        slip = studio.cli("submit", file, env=artist, status=1).stderr
        assert re.search("job.yaml, line 3.*Did you mean 'ann'", slip)
        studio.cli("submit", file, "--notify", "ann", "--notify", "off", env=artist)

        text = until(lambda: mail.letters)[0].get_content()
        [job] = studio.json("jobs", "--all")
        assert "Frame 1 of layer 'main': Error: no wood.png" in text
        assert f"cuefarm retry {job['id'][:8]}" in text
        assert until(lambda: web.events)[0]["job"] == job
        assert (job["metadata"], job["notify"]) == ({"ticket": "412"}, ["ann", "off"])
        until(
            lambda: (
                admin.target("off").info().trouble
                and [each.waiting for each in admin.targets()] == [0, 0, 2]
            )
        )
        listing = studio.cli("target", "list", env=artist).stdout
        assert "Connection refused" in listing
        seen = said, refusal, listing, admin.targets(), admin.history(), studio.server.output()
        assert SECRET not in f"{said.stdout} {said.stderr} {seen[1:]}"
