"""A farm of real processes in a folder of its own: a server, its PostgreSQL, and agents."""

import getpass
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

import cuefarm
from cuefarm.config import read_config_file
from tests.support.waiting import is_alive, until

CUEFARM = [sys.executable, "-m", "cuefarm"]


def gated(then="true"):
    """A shell line that notes its pid, and runs until the test makes `open` or `open.FRAME`."""
    return (
        "echo $$ >> pid.{frame}; "
        f"until [ -e open ] || [ -e open.{{frame}} ]; do sleep 0.05; done; {then}"
    )


class Daemon:
    def __init__(self, arguments, data, env):
        self.arguments = arguments
        self.data = data
        self.env = env
        self.process = None
        self._log = data.with_suffix(".log")

    def start(self, *wrapper):
        with self._log.open("a") as log:
            command = [*wrapper, *CUEFARM, *self.arguments, "--data", self.data]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)

    def output(self):
        return self._log.read_text()

    def wait_for(self, condition):
        def met():
            assert self.process.poll() is None, self.output()
            return condition()

        return until(met)

    def keeper(self):
        folder = str(self.data / "agent")
        for process in psutil.process_iter(["cmdline"]):
            if (process.info["cmdline"] or [])[-2:] == ["rqd_py.keeper", folder]:
                return process
        return None


class Studio:
    def __init__(self, folder, *server_options, env=None):
        self.folder = folder
        self.config = folder / "server" / "client.toml"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("CUEFARM_")}
        self.env |= {"CUEFARM_CONFIG": str(self.config)} | (env or {})
        arguments = ["server", *server_options, "--listen", "127.0.0.1:0"]
        self.server = Daemon(arguments, folder / "server", self.env)
        self.agents = {}
        self.farm = None

    def __enter__(self):
        self.server.start()
        try:
            self.server.wait_for(self.config.exists)
            config = read_config_file(self.config)
            self.address, self.token = config["address"], config["token"]
            self.server.arguments[-1] = self.address  # so that a restart comes back there
            self.farm = cuefarm.connect(self.address, self.token, timeout=60)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        if self.farm:
            self.farm.close()
        for agent in self.agents.values():
            agent.stop()
            if keeper := agent.keeper():
                _end_frames(keeper)
        self.server.stop()
        if (pid := self.postgres_pid()) and is_alive(pid):
            os.kill(pid, signal.SIGINT)
            until(lambda: not is_alive(pid))
        for daemon in (self.server, *self.agents.values()):
            print(daemon.output())
            assert "Traceback" not in daemon.output()
        for log in self.folder.glob("*/agent/keeper.log"):
            assert log.read_text() == ""

    def add_agent(self, name="a", *options, driver=None, env=None, allow_root=True, wait=True):
        arguments = ["agent", "--name", name, "--cores", "16", "--memory", "64G"]
        arguments += ["--report-interval", "0.1", "--kill-grace", "0.5"]
        arguments += ["--allow-root"] * allow_root + ["--gpus", "none"] * (not driver)
        env = self.env | (driver.env if driver else {}) | (env or {})
        data = self.folder / f"agent-{len(self.agents)}"
        agent = self.agents[data.name] = Daemon([*arguments, *options], data, env)
        agent.start()
        if wait:
            agent.wait_for(lambda: self.host_state(name) == "up")
        return agent

    def host_state(self, name="a"):
        return {host.name: host.state for host in self.farm.hosts()}.get(name)

    def submit(self, command, *, cwd=None, user=None, name="job", show="default", **layer):
        job = cuefarm.Job(name, cwd=cwd or self.folder, user=user or getpass.getuser(), show=show)
        job.add_layer("main", command, **layer)
        return self.farm.submit(job)

    def run(self, command, **options):
        """Runs one frame to its end, with no retry. Returns it, and what it printed."""
        job = self.submit(command, retries=0, **options)
        job.wait(60)
        lines = "".join(job.log()).splitlines()
        return job.frames()[0], [line for line in lines if not line.startswith("[cuefarm]")]

    def cli(self, *arguments, status=0, env=None):
        return run_cli(*arguments, status=status, env=self.env | (env or {}), cwd=self.folder)

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def postgres_pid(self):
        path = self.server.data / "postgres/cluster/postmaster.pid"
        return int(path.read_text().split()[0]) if path.exists() else None

    def assert_nothing_booked(self):
        for host in self.farm.hosts():
            assert (host.cores_booked, host.memory_booked_mib, host.gpus_booked) == (0, 0, 0)
        assert not any(gpu.share_booked or gpu.memory_booked_mib for gpu in self.farm.gpus())


def run_cli(*arguments, status=0, **options):
    done = subprocess.run(
        [*CUEFARM, *arguments], capture_output=True, encoding="utf-8", timeout=150, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def _end_frames(keeper):
    def gone():
        with suppress(psutil.NoSuchProcess):
            for process in keeper.children(recursive=True):
                process.kill()
        return not is_alive(keeper.pid)

    until(gone)
