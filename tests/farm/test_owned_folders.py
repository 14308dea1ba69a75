"""The folders that a job owns go when it is pruned, and nothing else does."""

import getpass
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import cuefarm
from cuefarm.authoring.job import job_spec
from cuefarm.authoring.owned_folders import handing_over, make_owned_folder
from cuefarm.client.farm import submit_spec
from cuefarm.model.agent_messages import ExpiredFolder
from cuefarm.model.spec import OWNED_MARKER
from rqd_py.owned_folders import remove_folders
from tests.support.needs import as_root
from tests.support.waiting import until

SUBMITTER = """
import os, sys, pathlib, cuefarm
from cuefarm.authoring.owned_folders import make_owned_folder
for name, pool in [("kept", None), ("refused", "no-such-pool"), ("checked", None)]:
    (job := cuefarm.Job(name, paused=True)).add_layer("main", "x", pool=pool)
    (make_owned_folder(job, pathlib.Path(sys.argv[1]), name) / "scene").touch()
    if name == "kept":  # a child that ends before the submission must leave the folder
        os.wait() if os.fork() else sys.exit()
    with cuefarm.connect() as farm:
        try:
            farm.check(job) if name == "checked" else farm.submit(job)
        except cuefarm.NotFound:
            pass
"""


def job_with_folder(parent):
    (job := cuefarm.Job("job")).add_layer("main", ["true"])
    folder = make_owned_folder(job, parent, "copy")
    (folder / "cache").mkdir()
    (folder / "cache/scene").touch()
    return job, folder


def submitted_folder(parent):
    job, folder = job_with_folder(parent)
    with handing_over(job_spec(job).owned_folders):
        return folder


def remove(*paths, user=None, allow_root=True, path_map=None):
    folders = [ExpiredFolder(user or getpass.getuser(), str(path)) for path in paths]
    remove_folders(folders, SimpleNamespace(name="a", allow_root=allow_root, path_map=path_map))


@pytest.mark.e2e
def test_a_folder_outlasts_a_copy_of_its_job_and_waits_for_a_host(studio):
    (job, shared), (other, alone) = (job_with_folder(studio.folder) for _ in range(2))
    first = studio.farm.submit(job)
    copy = first.resubmit(paused=True)
    first.kill()
    studio.farm.submit(other).kill()
    studio.cli("settings", "--retention", "1s")
    until(lambda: [each.id for each in studio.farm.jobs(all=True)] == [copy.id])
    studio.add_agent()
    until(lambda: not alone.exists())
    assert (shared / "cache/scene").exists()
    copy.kill()
    until(lambda: not shared.exists())


def test_the_folder_of_a_job_that_is_refused_or_only_checked_goes_with_the_program(
    shared, tmp_path
):
    shared.cli(tmp_path, program=[sys.executable, "-c", SUBMITTER])
    assert [each.name.split("-")[0] for each in tmp_path.iterdir()] == ["kept"]


def test_a_refused_job_can_be_mended_and_then_keeps_its_folder(shared, tmp_path):
    job, folder = job_with_folder(tmp_path)
    spec = job_spec(job)
    refused = replace(spec, layers=(replace(spec.layers[0], pool="no-such-pool"),))
    for is_owned in (False, True):
        with pytest.raises(cuefarm.NotFound):
            submit_spec(shared.farm, refused)
        assert (folder / OWNED_MARKER).exists() is is_owned
        shared.farm.submit(job).wait(60)
    shutil.rmtree(folder)
    with pytest.raises(cuefarm.InvalidInput, match="is gone"):
        shared.farm.submit(job)


def test_only_the_folder_that_was_made_goes_and_no_link_is_followed(tmp_path):
    made, unmarked, moved, linked = (submitted_folder(tmp_path) for _ in range(4))
    (unmarked / OWNED_MARKER).unlink()
    (made / "textures").symlink_to(unmarked)
    moved = moved.rename(tmp_path / "moved")
    linked.symlink_to(target := linked.rename(tmp_path / "target"))
    remove(made, unmarked, moved, linked, tmp_path / "absent")
    assert not made.exists()
    assert all((each / "cache/scene").exists() for each in (unmarked, moved, target))


def test_a_host_finds_the_folder_through_its_map_of_paths(tmp_path):
    folder = submitted_folder(tmp_path / "theirs")
    ours = folder.parent.rename(tmp_path / "ours")
    remove(folder, path_map={str(folder.parent): str(ours)})
    assert list(ours.iterdir()) == []


@as_root
def test_a_root_agent_removes_only_what_the_jobs_owner_could(caplog):
    with tempfile.TemporaryDirectory() as parent:  # pytest's own is closed to other users
        Path(parent).chmod(0o777)
        own, roots = (submitted_folder(Path(parent)) for _ in range(2))
        for path in (own, *own.rglob("*")):
            shutil.chown(path, "nobody")
        remove(own, roots, user="nobody")
        remove(roots, user="no-one")
        remove(roots, user="root", allow_root=False)
        assert (own.exists(), (roots / "cache/scene").exists()) == (False, True)
        assert f"{roots}' (Permission denied)" in caplog.text
