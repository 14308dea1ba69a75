import subprocess
import sys

PROGRAM = """
import sys, cuefarm
cuefarm.Job("shot").add_layer("main", "render")
assert "grpc" not in sys.modules
assert set(cuefarm.__all__) <= set(dir(cuefarm)) and not hasattr(cuefarm, "Connection")
assert all(getattr(cuefarm, name).__name__ == name for name in cuefarm.__all__)
assert "grpc" in sys.modules
"""


def test_grpc_is_loaded_only_for_the_names_that_need_it():
    assert subprocess.run([sys.executable, "-c", PROGRAM], check=False).returncode == 0
