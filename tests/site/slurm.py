"""A Slurm cluster of one node, with its own munge, for a test that has a network of its own."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.needs import need_program
from tests.support.waiting import until

_CONFIG = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
ReturnToService=2
KillWait=2
MessageTimeout=2
NodeName={node} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8192 Gres=gpu:2
PartitionName=render Nodes=ALL Default=YES MaxTime=60 State=UP
"""


class Slurm:
    """Its node claims four CPUs and two cards, for which two harmless devices stand in."""

    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="cuefarm-slurm-"))  # munge wants it open
        self.env = {"SLURM_CONF": str(self._folder / "slurm.conf")}
        self._daemons = {}

    def __enter__(self):
        folder, node = self._folder, socket.gethostname().partition(".")[0]
        folder.chmod(0o755)
        (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder, node=node))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/full\nName=gpu File=/dev/zero\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # version 2 wants D-Bus
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        try:
            self.start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
            until((folder / "munge.socket").exists)
            self.start("slurmctld", "-D")
            self.start("slurmd", "-D")
            until(lambda: self.run("sinfo", "--noheader", "--format=%T", check=False) == "idle")
        except BaseException:
            self._stop_all()
            raise
        return self

    def __exit__(self, *exception):
        try:
            self.run("scancel", "--user=root")
            until(lambda: not self.jobs())
        finally:
            self._stop_all()

    def start(self, daemon, *options):
        with (self._folder / f"{daemon}.log").open("a") as log:
            command, env = [need_program(daemon), *options], os.environ | self.env
            self._daemons[daemon] = subprocess.Popen(command, env=env, stdout=log, stderr=log)

    def stop(self, daemon):
        (process := self._daemons.pop(daemon)).terminate()
        process.wait(60)

    def run(self, *command, check=True, env=None, cwd=None):
        env = (env or os.environ) | self.env
        done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def jobs(self, *options):
        """Returns the state of each job that has not ended, by its id."""
        lines = self.run("squeue", "--noheader", "--format=%i %T", *options).splitlines()
        return dict(map(str.split, lines))

    def ever_submitted(self):
        return len(self.jobs("--states=all"))

    def _stop_all(self):
        for daemon in reversed([*self._daemons]):
            self.stop(daemon)
            print((self._folder / f"{daemon}.log").read_text()[-2000:])
        shutil.rmtree(self._folder)
