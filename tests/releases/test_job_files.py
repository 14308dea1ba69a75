"""A job file means to today's reader what it meant to a release's."""

import json
from dataclasses import asdict

import pytest

from tests.releases.samples import TYPED_BY_HAND, WRITERS, every_job_field, only
from tests.support.releases import TODAY
from tests.support.studio import run_cli
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def studio(shared):
    shared.farm.service("redshift").set(cores=2, memory="2G", gpus=1)
    shared.farm.limit("nuke").set(seats=2)
    shared.submit(["true"], name="earlier").wait(60)
    return shared


def fields_known_to(version):
    """Those of a job, of a layer, and of an entry of `after`."""
    schema = json.loads(run_cli("schema", program=version.program).stdout)
    parts = schema, schema["definitions"]["layer"], schema["definitions"]["after"]
    return [set(part["properties"]) for part in parts]


def sample_for(version, folder):
    of_a_job, of_a_layer, of_after = fields_known_to(version)
    job = only(of_a_job, every_job_field(folder))
    job["layers"] = [only(of_a_layer, layer) for layer in job["layers"]]
    for layer in (each for each in job["layers"] if "after" in each):
        layer["after"] = [only(of_after, entry) for entry in layer["after"]]
    return job


def submit(studio, version, file):
    return studio.farm.job(studio.cli("submit", file, program=version.program).stdout.strip())


def as_shown(job):
    """What the farm lists of a job, less what sets two submissions of it apart."""
    listed = [[job.info()], job.layers(), job.frames(), job.outputs(), job.dependencies()]
    shown = [[asdict(record) for record in records] for records in listed]
    del shown[0][0]["submitted_at"]
    return json.loads(json.dumps(shown).replace(job.id, "its id"))


def test_the_sample_has_every_field_for_the_next_release(tmp_path):
    layers = (job := every_job_field(tmp_path))["layers"]
    entries = [entry for layer in layers for entry in layer.get("after", ())]
    assert [set(job), set().union(*layers), set().union(*entries)] == fields_known_to(TODAY)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_with_every_field_gives_the_same_job(release, studio, tmp_path, suffix):
    (file := tmp_path / f"job.{suffix}").write_text(WRITERS[suffix](sample_for(release, tmp_path)))
    old, new = (submit(studio, version, file) for version in (release, TODAY))
    assert as_shown(new) == as_shown(old)

    # No listing has the folder, the environments or `check_outputs`, so a frame must show them.
    for job in (old, new):
        job.resume()
        until(lambda job=job: job.info().frames["eaten"])
        assert "never-written" in job.frames(layer="note")[0].reason
        assert (tmp_path / "ran").read_text() == f"{tmp_path} j l\n"
        (tmp_path / "ran").unlink()
        job.kill()


def test_the_looser_spellings_give_the_same_job(release, studio, tmp_path):
    (file := tmp_path / "job.yaml").write_text(TYPED_BY_HAND, encoding="utf-16", newline="\r\n")
    old, new = (submit(studio, version, file) for version in (release, TODAY))
    assert as_shown(new) == as_shown(old)
    assert (new.info().shot, new.layers()[0].gpu_memory_mib) == ("010", 1536)
