"""A stand-in for a CUDA MPS daemon and its control program, written from NVIDIA's guide."""

import os
import shutil
import subprocess

PROGRAM = "nvidia-cuda-mps-control"
SERVER = 4242

# A client is a line of the file `clients`. A command waits for as long as the file `hold` exists.
# A daemon that it starts is only a process with its environment, where fake_cuda.c finds the caps.
_CONTROL = f"""#!/bin/sh
cd "$CUDA_MPS_PIPE_DIRECTORY" || exit 1
if [ "$1" = -d ]; then
    [ ! -e "$0.broken" ] && touch clients "$CUDA_MPS_LOG_DIRECTORY/control.log" || exit 1
    setsid sh -c 'echo $$ > new.pid; mv new.pid {PROGRAM}.pid; exec sleep 86400' &
    exit
fi
read command server client || exit 1
case $command in
quit) kill $(cat {PROGRAM}.pid);;
ps) echo "PID ID SERVER DEVICE NAMESPACE COMMAND"
    while read pid; do
        [ ! -d /proc/$pid ] || echo "$pid 0 {SERVER} GPU-0000 4026531836 ./render"
    done < clients;;
get_server_list) echo {SERVER};;
get_server_status) cat status;;
terminate_client) echo "terminating $server $client" >> events
    while [ -e hold ]; do sleep 0.02; done
    echo "terminated $client" >> events; echo 0;;
esac
"""


class FakeMps:
    """With `env`, an agent finds the control program, and the site's daemon after `start`.

    Private daemons need no `start`. They fail to start while the file `broken` exists.
    """

    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir(parents=True)
        (folder / "bin" / PROGRAM).write_text(_CONTROL)
        (folder / "bin" / PROGRAM).chmod(0o755)
        (folder / "status").write_text("ACTIVE\n")
        (folder / "clients").touch()
        (folder / "events").touch()
        path = f"{folder}/bin:{os.environ['PATH']}"
        self.env = {"CUDA_MPS_PIPE_DIRECTORY": str(folder), "PATH": path}
        self.broken = folder / "bin" / f"{PROGRAM}.broken"
        self._daemon = None

    def start(self, **env):
        """The daemon is only a process of the right name, with its environment and pid file."""
        self.stop()
        program = shutil.copy(shutil.which("sh"), self.folder / PROGRAM)
        self._daemon = subprocess.Popen([program, "-c", "read x"], stdin=subprocess.PIPE, env=env)
        (self.folder / f"{PROGRAM}.pid").write_text(f"{self._daemon.pid}\n")

    def stop(self):
        if self._daemon:
            self._daemon.communicate()
            self._daemon = None

    def events(self):
        return (self.folder / "events").read_text().splitlines()
