"""Schemathesis sends the API what its description allows, and much that it does not."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.pictures import landscape, write_picture
from tests.support.web import WebStudio

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
# Half of the requests name a real frame, so that they get past "not found".
SETTINGS = """
[dictionaries]
jobs.values = ["job"]
layers.values = ["main"]
frames.values = [1]

[parameters]
"path.job" = {dictionary = "jobs", probability = 0.7}
"path.layer" = {dictionary = "layers", probability = 0.8}
"path.frame" = {dictionary = "frames", probability = 0.8}
"""


@pytest.mark.parametrize(
    "examples", [pytest.param(15, marks=pytest.mark.e2e), pytest.param(500, marks=pytest.mark.soak)]
)
def test_no_request_makes_the_server_fail(tmp_path, examples):
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    write_picture(tmp_path / "a.exr", landscape())
    with WebStudio(tmp_path) as studio:
        agent = studio.add_agent()
        studio.submit(": {frame}", frames="1-3", outputs="a.exr", check_pictures="warn").wait(60)
        studio.farm.host("a").lock()  # so that no command that it makes up is ever run
        command = [Path(sys.executable).with_name("schemathesis"), "run", "--seed", "1"]
        command += [f"{studio.page}api/v1/openapi.json", "--url", studio.page]
        command += ["--header", f"Authorization: Bearer {studio.token}"]
        command += ["--checks", f"{CHECKS},response_schema_conformance"]
        command += ["--phases", "examples,coverage,fuzzing", "--max-examples", str(examples)]
        command += ["--exclude-path", "/api/v1/events"]  # whose answer never ends
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert agent.process.poll() is None
        print(done.stdout)
