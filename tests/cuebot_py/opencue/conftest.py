import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.paths import ROOT
from tests.support.studio import Studio
from tests.support.waiting import until

CLIENTS = ROOT / ".venv-opencue/bin"


class OpenCue:
    """OpenCue's unmodified clients, from their own environment."""

    def __init__(self, studio):
        self.studio = studio
        served = until(lambda: re.search(r"served on (\S+),", studio.server.output()))
        self.address = served[1]
        own = {"CUEBOT_HOSTS": self.address, "HOME": str(studio.folder), "OL_VERSION": "latest"}
        own |= {"QT_QPA_PLATFORM": "offscreen", "XDG_CONFIG_HOME": str(studio.folder)}
        (config := studio.folder / "outline.cfg").write_text(OUTLINE.format(studio.folder))
        plain = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        self.env = plain | own | {"OUTLINE_CONFIG_FILE": str(config)}

    def run(self, program, *arguments):
        done = subprocess.run(
            [CLIENTS / program, *arguments],
            env=self.env,
            cwd=self.studio.folder,
            capture_output=True,
            text=True,
            timeout=150,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "does not serve" not in done.stderr, done.stderr
        return done.stdout

    def submit(self, text):
        (self.studio.folder / "job.xml").write_text(text)
        return self.studio.farm.job(self.studio.cli("submit", "job.xml").stdout.strip())

    def script(self, name, *arguments):
        return self.run("python", Path(__file__).parent / "scripts" / name, *arguments)


OUTLINE = """[outline]
home =
session_dir = {0}/sessions
wrapper_dir = {0}
user_dir = {0}
bin_dir = {0}
backend = cue
spec_version = 1.15
facility = local
domain = example.com
maxretries = 0
default_show = film
default_shot = s01
"""


@pytest.fixture
def opencue(tmp_path):
    assert CLIENTS.exists(), "`make test-e2e` installs OpenCue's clients"
    with Studio(tmp_path, "--opencue", "127.0.0.1:0", "--opencue-role", "wrangler") as studio:
        yield OpenCue(studio)
