"""A slot: what a layer's setup leaves running, for the frames that follow each other in it."""

import os
from dataclasses import replace

from rqd_py.keeper.env_file import ENV_VARIABLE
from rqd_py.keeper.messages import SlotTask, Task
from rqd_py.keeper.platforms import Child, LogPipe, Processes
from rqd_py.keeper.processes import SLOT_PREFIX
from rqd_py.keeper.spawn import MARKER


class Slot:
    """Makes the commands of one slot, and knows whether the processes that serve it are well."""

    def __init__(self, plan: SlotTask) -> None:
        self.plan = plan
        self.processes = Processes(f"{SLOT_PREFIX}{os.urandom(8).hex()}")
        self.searched_pipe: LogPipe | None = None
        self.setup_log = ""
        """The name of the log that has its setup's output, once that has succeeded."""
        self.trouble: str | None = None
        """Why it can serve no further frame."""
        self._servers: set[int] = set()
        """The processes that its setup left running and that were there at the last look."""
        self._has_served = False

    def setup(self, task: Task) -> Child:
        """Returns the first command, which also sets up the caps for all that follow."""
        self.searched_pipe = LogPipe.create(task) if task.has_patterns else None
        return self._own_command(task, self.plan.setup)

    def frame(self, task: Task) -> Child:
        return self._command(_already_capped(task), task.env | {MARKER: task.attempt_id})

    def teardown(self, task: Task) -> Child:
        task = replace(_already_capped(task), skipping_files=[])
        return self._own_command(task, self.plan.teardown)

    def note_setup(self, log_name: str) -> None:
        """Takes note of what a setup that succeeded has left running, after a census."""
        self.setup_log, self._servers = log_name, self.processes.orphans()

    def is_server(self, pid: int) -> bool:
        return pid in self._servers

    def look(self) -> None:
        """Sets `trouble` if a server has gone, after a census between frames.

        One that ends well during the first frame, while others stay, was only part of the setup.
        """
        left = self._servers & self.processes.orphans()
        if left != self._servers and (self._has_served or not left):
            self.trouble = self.trouble or "a process that its setup left running has ended"
        self._servers, self._has_served = left, True

    def close(self) -> None:
        if self.searched_pipe:
            self.searched_pipe.close()

    def _own_command(self, task: Task, words: list[str]) -> Child:
        env = {
            key: value for key, value in task.env.items() if key not in self.plan.frame_variables
        }
        task = replace(task, command=words, required_files=[], fresh_files=False)
        return self._command(task, env | {MARKER: self.processes.id})

    def _command(self, task: Task, env: dict[str, str]) -> Child:
        processes = self.processes
        env = env | processes.env | {ENV_VARIABLE: os.path.join(processes.slot_folder, "env")}
        return processes.new_child(replace(task, env=env), self.searched_pipe)


def _already_capped(task: Task) -> Task:
    return replace(task, limit_cgroup=False, private_mps=False)
