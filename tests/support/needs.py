"""What a test needs of the machine."""

import os
import shutil

import pytest

from tests.support.releases import is_in_history

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def need_program(name):
    if not (path := shutil.which(name)):
        _lack(f"{name} is not installed", ".ci/run should have installed it")
    return path


def need_commit(commit):
    if not is_in_history(commit):
        _lack(f"commit {commit} is not in git's history", "CI should have cloned all of it")


def _lack(what, promise):
    """CI has everything, so there an absence is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"{what}, although {promise}")
    pytest.skip(what)
