"""The two Blenders that the tests run with: the installed program, and the newest bpy wheel."""

import subprocess
import textwrap

import pytest

from tests.support.needs import need_program
from tests.support.paths import ROOT

EACH_BLENDER = [
    pytest.param("program", marks=pytest.mark.e2e),
    pytest.param("wheel", marks=pytest.mark.site),
]
"""The parameters of a fixture that gives `Blender(request.param)`."""


class Blender:
    def __init__(self, kind):
        self.is_wheel = kind == "wheel"
        if self.is_wheel and not (ROOT / ".venv-bpy/ready").exists():
            pytest.skip("`make test-site` installs the bpy wheel")
        self.path = (
            str(ROOT / "tests/support/bpy/blender") if self.is_wheel else need_program("blender")
        )

    def run(self, code, *arguments):
        """Runs Python that has `bpy`, `scene` and `render`, and returns what it printed."""
        code = f"import bpy; scene = bpy.context.scene; render = scene.render\n{code}"
        command = [self.path, "-b", *arguments, "--python-exit-code", "1", "--python-expr", code]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def save(self, folder, **scenes):
        """Saves NAME/shot.blend for each name, all in one process, and returns the paths.

        Each is the scene of `bpy/scenes.py`, changed by the code given, which also has `cube`.
        """
        paths = {name: folder / name / "shot.blend" for name in scenes}
        steps = [(ROOT / "tests/support/bpy/scenes.py").read_text()]
        for name, code in scenes.items():
            steps.append(f"scene, cube = begin({str(paths[name])!r}); render = scene.render")
            steps += [textwrap.dedent(code), "bpy.ops.wm.save_mainfile()"]
        self.run("\n".join(steps), "--factory-startup")
        return paths
