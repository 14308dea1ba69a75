"""A Linux dispatcher, and a Windows machine that sees its storage as S: and as a share."""

import subprocess
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import cuefarm
from tests.support.studio import Studio
from tests.support.waiting import until
from tests.windows import wine
from tests.windows.wine import CUEFARM, DRIVE_C, ENV, PREFIX, wine_processes

FRAME = r"C:\Python\python.exe", r"R:\tests\windows\programs\frame.py"
SHARE = r"\\nas\my show"
QUICK = "--report-interval", "0.1", "--kill-grace", "0.5", "--memory", "16G"


class WindowsAgent:
    """`cuefarm.exe agent`, in the foreground."""

    def __init__(self, site, name, *options, env=None):
        self.site, self.name, self.data = site, name, rf"S:\agent-{name}"
        self.command = ["wine", CUEFARM, "agent", "--name", name, "--data", self.data, *QUICK]
        self.command += options
        self.env, self.lines = ENV | site.env | (env or {}), []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        for keeper in self.keepers():
            keeper.kill()
        until(lambda: not wine_processes("platforms.windows.first_process") and not self.keepers())
        print(*self.lines, sep="")
        assert not any("Traceback" in line for line in self.lines)
        assert (self.site.show / f"agent-{self.name}/agent/keeper.log").read_text() == ""

    def start(self):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(
            self.command, env=self.env, cwd=DRIVE_C, text=True, errors="replace", **streams
        )
        threading.Thread(target=self.lines.extend, args=[self.process.stdout], daemon=True).start()

        def is_up():
            assert self.process.poll() is None, "".join(self.lines)
            return self.site.studio.host_state(self.name) == "up"

        until(is_up)

    def kill(self):
        """Ends it as Task Manager would."""
        self.process.kill()
        self.process.wait()
        until(lambda: not wine_processes(f"agent --name {self.name}"))
        until(lambda: self.site.studio.host_state(self.name) != "up")

    def keepers(self):
        return wine_processes(f"rqd_py.keeper {self.data}")


class Site:
    def __init__(self, studio):
        self.studio, self.farm = studio, studio.farm
        (show := studio.folder / "show").mkdir()
        self.show = show
        for name in ("s:", "unc/nas/my show"):
            (link := PREFIX / "dosdevices" / name).parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(show)
        (show / "client.toml").write_text(studio.config.read_text() + f"map_path = ['{show}=S:']\n")
        self.env = {"CUEFARM_CONFIG": r"S:\client.toml"}

    def agent(self, name, *options, **more):
        return WindowsAgent(self, name, "--map-path", f"{self.show}=S:", *options, **more)

    def cuefarm(self, *arguments, env=None, **options):
        """Runs the command on Windows."""
        return wine.run(CUEFARM, *arguments, env=self.env | (env or {}), **options)

    def folder(self, name):
        (folder := self.show / name).mkdir()
        return folder


@pytest.fixture(scope="session")
def windows():
    if not (PREFIX / "ready").exists():
        pytest.fail("These tests need the Wine prefix that `make test-windows` builds.")
    source, library = (
        Path(__file__).with_name("fake_driver.c"),
        DRIVE_C / "windows/system32/nvml.dll",
    )
    subprocess.run(
        ["x86_64-w64-mingw32-gcc", "-shared", "-Wall", source, "-o", library], check=True
    )
    library.with_name("pdh.dll").write_bytes(library.read_bytes())
    (DRIVE_C / "gpu.txt").write_text("")
    wine.start_wine()
    yield
    wine.end_wine()


@pytest.fixture(scope="module")
def site(windows, tmp_path_factory):
    with Studio(tmp_path_factory.mktemp("site")) as studio:
        yield Site(studio)


@pytest.fixture
def folder(site, request):
    """A test's own folder on the shared storage. Its jobs end with it."""
    yield site.folder(request.node.originalname[5:30] + str(len([*site.show.iterdir()])))
    for job in site.farm.jobs():
        with suppress(cuefarm.Refused):  # it has just finished
            site.farm.job(job.id).kill()
