"""The umask, thread counts and temporary folders that a studio has its agents give to frames."""

import tempfile
from pathlib import Path

import pytest

from tests.support.needs import as_root
from tests.support.studio import Studio, gated, run_cli
from tests.support.waiting import number_in, until


@pytest.fixture(scope="module")
def disk():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture(scope="module", params=[[], ["--no-cgroups"]], ids=["default", "no cgroups"])
def host(request, tmp_path_factory, disk):
    options = ["--umask", "007", "--thread-env", "OMP_NUM_THREADS,MKL_NUM_THREADS"]
    options += ["--frame-tmp", str(disk / "tmp"), "--pass-env", "PYTHONUNBUFFERED,TMPDIR"]
    with Studio(tmp_path_factory.mktemp("options")) as studio:
        env = {"PYTHONUNBUFFERED": "", "TMPDIR": "/tmp"}
        studio.add_agent("a", *options, *request.param, env=env)
        yield studio


def test_nothing_is_set_by_default(shared):
    assert shared.run("echo ${TMPDIR-}${OMP_NUM_THREADS-}${PYTHONUNBUFFERED-}.")[1] == ["."]


def test_frames_get_the_umask_and_their_thread_count_unless_the_job_has_its_own(host):
    command = "umask; echo $OMP_NUM_THREADS $MKL_NUM_THREADS $TMPDIR"
    env = {"MKL_NUM_THREADS": "9", "TMPDIR": "/mine"}
    assert host.run(command, cores=2.5, env=env)[1] == ["0007", "3 9 /mine"]


def test_a_log_timeout_unbuffers_python_unless_someone_says_otherwise(shared, host):
    show = 'echo "[$PYTHONUNBUFFERED]"'
    assert shared.run(show, log_timeout="1h")[1] == ["[1]"]
    assert shared.run(show, log_timeout="1h", env={"PYTHONUNBUFFERED": ""})[1] == ["[]"]
    assert host.run(show, log_timeout="1h")[1] == ["[]"]


@pytest.mark.parametrize("user", [None, pytest.param("nobody", marks=as_root)])
def test_a_frames_tmpdir_is_private_and_is_removed_without_following_links(host, disk, user):
    (kept := disk / "kept").mkdir(exist_ok=True)
    kept.chmod(0o777)
    (kept / "file").touch()
    litter = f"mkdir -p a/b; touch a/b/c; ln -s {kept} a/link; chmod 0 a/b a ."
    command = f"cd $TMPDIR; pwd; stat -c '%a %U' .; id -un; {litter}; exit 1"
    _, (folder, mode, owner) = host.run(command, user=user, cwd="/")
    assert (Path(folder).parent, mode) == (disk / "tmp", f"700 {owner}")
    assert (list((disk / "tmp").iterdir()), (kept / "file").exists()) == ([], True)


@pytest.mark.parametrize("victim", ["frame", "keeper"])
def test_a_tmpdir_is_removed_after_a_kill(host, disk, tmp_path, victim):
    job = host.submit(f"mktemp; test $CUE_ATTEMPT = 2 && exit; {gated()}", cwd=tmp_path)
    number_in(tmp_path / "pid.1")
    assert len(list(disk.glob("tmp/*/tmp.*"))) == 1
    job.kill() if victim == "frame" else host.agents["agent-0"].keeper().kill()
    job.wait(60)
    assert list((disk / "tmp").iterdir()) == []


def test_a_host_that_cannot_make_a_tmpdir_refuses_the_frame(host, disk):
    (disk / "tmp").rmdir()
    job = host.submit(["true"], retries=0)
    until(lambda: str(disk / "tmp") in str(job.why()))
    job.kill()
    (disk / "tmp").mkdir()


@pytest.mark.parametrize("option", ["--umask=18", "--umask=g+w", "--thread-env=A=1"])
def test_a_wrong_value_is_refused_by_name(tmp_path, option):
    done = run_cli("agent", "--data", tmp_path, option, status=2)
    assert option.partition("=")[0] in done.stderr
