"""An open Blender that a test works in: the program in a window, or the wheel, which has none."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack

from PIL import ImageGrab

from tests.support.needs import need_program
from tests.support.paths import ROOT
from tests.support.waiting import until

REMOTE_CONTROL = ROOT / "tests/support/bpy/remote_control.py"


class OpenBlender:
    def __init__(self, blender, folder, env, size=(640, 900)):
        self.blender = blender
        self.env = env | {"HOME": str(folder / "home"), "XDG_CONFIG_HOME": str(folder / "home")}
        self.size = size
        self.has_window = not blender.is_wheel
        self._log = folder / "blender.log"
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            options = self._open_display(stack) if self.has_window else ["-b"]
            self._connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs, self._log.open("a") as log:
                process = subprocess.Popen(
                    [self.blender.path, "--factory-startup", *options, "--python", REMOTE_CONTROL],
                    env=self.env | {"REMOTE_CONTROL_FD": str(theirs.fileno())},
                    pass_fds=[theirs.fileno()],
                    stdout=log,
                    stderr=log,
                )
            stack.callback(process.wait, 60)
            stack.enter_context(self._connection).settimeout(60)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()
        print(said := self._log.read_text())
        assert "Traceback" not in said
        assert "Cuefarm:" not in said

    def _open_display(self, stack):
        width, height = map(str, self.size)
        reading, writing = os.pipe()
        screen = "-screen", "0", f"{width}x{height}x24", "-nolisten", "tcp"
        server = subprocess.Popen(
            [need_program("Xvfb"), "-displayfd", str(writing), *screen], pass_fds=[writing]
        )
        stack.callback(server.wait, 60)
        stack.callback(server.terminate)
        os.close(writing)
        with os.fdopen(reading) as number:
            self.env["DISPLAY"] = f":{number.readline().strip()}"
        self.env.pop("WAYLAND_DISPLAY", None)
        return ["-noaudio", "--window-geometry", "0", "0", width, height]

    def do(self, code):
        """Runs Python that has `bpy` and `scene`, and returns the value of its last line."""
        self._connection.send(code.encode())
        answer = json.loads(self._connection.recv(1 << 20))
        assert "error" not in answer, answer["error"]
        return answer["value"]

    def edit(self, code):
        """Changes the scene as a hand would, which marks the file as not saved."""
        self.do(f"{code}\nbpy.ops.ed.undo_push()")

    def install(self, archive):
        """Installs the zip as Blender's preferences would, and returns the add-on's module."""
        if self.do("bpy.app.version >= (4, 2)"):
            self.do(
                "bpy.ops.extensions.package_install_files("
                f"filepath={str(archive)!r}, repo='user_default', enable_on_install=True)"
            )
        else:
            self.do(f"bpy.ops.preferences.addon_install(filepath={str(archive)!r})")
            self.do("bpy.ops.preferences.addon_enable(module='cuefarm_blender')")
        return self.do("addon('panel').__package__")

    def disable_and_enable(self):
        """The add-on forgets all that it knew, as it does when Blender is closed."""
        module = self.do("addon('panel').__package__")
        for switch in ("disable", "enable"):
            self.do(f"bpy.ops.preferences.addon_{switch}(module={module!r})")

    def prefer(self, **values):
        for name, value in values.items():
            self.do(f"addon('preferences').preferences().{name} = {str(value)!r}")

    def screenshot(self):
        return ImageGrab.grab(xdisplay=self.env["DISPLAY"])

    def panel(self):
        """Its words, with a line for each label, and buttons in square brackets."""
        return "\n".join(self.do("panel_words()"))

    def sees(self, *texts):
        """Waits until the panel shows all of these, and returns it."""
        shown = ""

        def is_shown():
            nonlocal shown
            shown = self.panel()
            return all(text in shown for text in texts)

        try:
            until(is_shown)
        except AssertionError as error:
            raise AssertionError(f"{texts} are not in the panel:\n{shown}") from error
        return shown
