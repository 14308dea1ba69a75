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
from cuefarm.cli.local import separate_environment
from cuefarm.client.config import read_config_file
from tests.support.waiting import is_alive, until

CUEFARM = [sys.executable, "-m", "cuefarm"]


def gated(then="true"):
    """A shell line that notes its pid, and runs until the test makes `open` or `open.FRAME`."""
    return (
        "echo $$ >> pid.{frame}; "
        f"until [ -e open ] || [ -e open.{{frame}} ]; do sleep 0.05; done; {then}"
    )


def runs_of(studio, frame):
    """Of a `gated` frame."""
    return len((studio.folder / f"pid.{frame}").read_text().split())


def processes_of(spools):
    """The frames' processes, of the agents whose spools' paths begin so."""
    everyone = psutil.process_iter(["environ"])
    return [
        p for p in everyone if (p.info["environ"] or {}).get("CUEFARM_SPOOL", "").startswith(spools)
    ]


class Daemon:
    def __init__(self, arguments, data, env, wrapper=(), program=CUEFARM):
        self.wrapper = wrapper
        self.program = program
        self.arguments = arguments
        self.data = data
        self.env = env
        self.process = None
        self._log = data.with_suffix(".log")

    def start(self, *wrapper):
        with self._log.open("a") as log:
            command = [*self.wrapper, *wrapper, *self.program, *self.arguments, "--data", self.data]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)

    def stop(self, number=signal.SIGTERM):
        self.signal(number)
        self.signal(signal.SIGCONT)
        return self.process.wait(60)

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.stop(signal.SIGKILL)

    def cut_power(self):
        """The agent, its keeper and its frames all end at one moment, as far as they can tell."""
        self.signal(signal.SIGSTOP)
        frozen, marker = set(), str(self.data / "agent/spool")
        while more := {*self._keepers(), *processes_of(marker)} - frozen:
            frozen |= more
            for process in more:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
        self.kill()
        for process in frozen:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        until(lambda: not any(is_alive(process.pid) for process in frozen))

    @property
    def port(self):
        return int(self.address.rpartition(":")[2])

    def output(self):
        return self._log.read_text()

    def forget_output(self):
        self._log.write_text("")

    def wait_for(self, condition):
        def met():
            assert self.process.poll() is None, self.output()
            return condition()

        return until(met)

    def keeper(self):
        return next(iter(self._keepers()), None)

    def _keepers(self):
        """The oldest first. Any others are frames between their fork and their exec."""
        ending = ["rqd_py.keeper", str(self.data / "agent")]
        everyone = psutil.process_iter(["cmdline", "create_time"])
        ours = [process for process in everyone if (process.info["cmdline"] or [])[-2:] == ending]
        return sorted(ours, key=lambda process: process.info["create_time"])


class Studio:
    def __init__(
        self, folder, *server_options, env=None, listen="127.0.0.1:0", wrapper=(), program=CUEFARM
    ):
        self.folder = folder
        self.config = folder / "server" / "client.toml"
        self.env = separate_environment(self.config) | (env or {})
        arguments = ["server", *server_options, "--listen", listen]
        self.server = Daemon(arguments, folder / "server", self.env, wrapper, program)
        self.servers = [self.server]
        self.agents = {}
        self.farm = None

    def __enter__(self):
        self.server.start()
        try:
            self._connect(self.server)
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
        for server in self.servers:
            server.stop()
        if (pid := self.postgres_pid()) and is_alive(pid):
            os.kill(pid, signal.SIGINT)
            until(lambda: not is_alive(pid))
        for daemon in (*self.servers, *self.agents.values()):
            print(daemon.output())
            assert "Traceback" not in daemon.output()
        for log in self.folder.glob("*/agent/keeper.log"):
            assert log.read_text() == ""

    def _connect(self, server):
        self.config = server.data / "client.toml"
        server.wait_for(self.config.exists)
        config = read_config_file(self.config)
        self.address, self.token = config["address"], config["token"]
        server.address = self.address.split(",")[0]
        # So that a restart comes back there.
        server.arguments[-1] = f"{server.arguments[-1].split(':')[0]}:{server.port}"
        self.env["CUEFARM_CONFIG"] = str(self.config)
        self.farm = cuefarm.connect(self.address, self.token, config=self.config, timeout=60)

    def add_standby(self, env=None):
        """From now on, clients and new agents have both addresses."""
        arguments = [*self.server.arguments[:-1], f"{self.server.arguments[-1].split(':')[0]}:0"]
        data = self.folder / f"server-{len(self.servers)}"
        standby = Daemon(arguments, data, self.env | (env or {}), program=self.server.program)
        self.servers.append(standby)
        standby.start()
        self.farm.close()
        self._connect(standby)
        return standby

    def config_for(self, name, role, **bounds):
        path = self.folder / f"{name}.toml"
        path.touch(0o600)
        path.write_text(self.farm.create_token(name, role, **bounds))
        return path

    def add_agent(
        self,
        name="a",
        *options,
        driver=None,
        env=None,
        allow_root=True,
        wait=True,
        wrapper=(),
        program=CUEFARM,
    ):
        arguments = ["agent", "--name", name, "--cores", "16", "--memory", "64G"]
        arguments += ["--report-interval", "0.1", "--kill-grace", "0.5"]
        arguments += ["--allow-root"] * allow_root + ["--gpus", "none"] * (not driver)
        env = self.env | (driver.env if driver else {}) | (env or {})
        data = self.folder / f"agent-{len(self.agents)}"
        agent = self.agents[data.name] = Daemon([*arguments, *options], data, env, wrapper, program)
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

    def cli(self, *arguments, status=0, env=None, program=CUEFARM):
        env = self.env | (env or {})
        return run_cli(*arguments, status=status, env=env, cwd=self.folder, program=program)

    def json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)

    def postgres_pid(self):
        path = self.server.data / "postgres/cluster/postmaster.pid"
        return int(path.read_text().split()[0]) if path.exists() else None

    def assert_nothing_booked(self):
        for host in self.farm.hosts():
            assert (host.cores_booked, host.memory_booked_mib, host.gpus_booked) == (0, 0, 0)
        assert not any(gpu.share_booked or gpu.memory_booked_mib for gpu in self.farm.gpus())


def run_cli(*arguments, status=0, program=CUEFARM, **options):
    done = subprocess.run(
        [*program, *arguments], capture_output=True, encoding="utf-8", timeout=150, **options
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
