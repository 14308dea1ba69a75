"""What a test needs of the machine."""

import os
import shutil
import subprocess

import pytest

from tests.support.releases import is_in_history

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def need_program(name):
    if not (path := shutil.which(name)):
        _lack(f"{name} is not installed", ".ci/run should have installed it")
    return path


def need_real_cards():
    """Returns nvidia-smi's list of the machine's cards."""
    program = shutil.which("nvidia-smi")
    listed = program and subprocess.run([program, "-L"], capture_output=True, text=True).stdout
    if "GPU-" not in (listed or ""):
        pytest.skip("this machine has no NVIDIA card")
    return listed


def need_commit(commit):
    if not is_in_history(commit):
        _lack(f"commit {commit} is not in git's history", "CI should have cloned all of it")


def _lack(what, promise):
    """CI has everything, so there an absence is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"{what}, although {promise}")
    pytest.skip(what)
