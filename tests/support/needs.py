"""What a test needs of the machine."""

import os
import shutil

import pytest

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def need_program(name):
    """Under CI, `.ci/run` has installed it, so its absence is a failure."""
    if path := shutil.which(name):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not installed, although .ci/run should have installed it")
    pytest.skip(f"{name} is not installed")
