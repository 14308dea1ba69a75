"""Borrows hosts from Slurm. Each is a batch job that runs an agent.

A job is known by its name, which is settled before it is submitted. So it can be found and
cancelled by a dispatcher that never saw what sbatch answered.
"""

import math
import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cuebot_py.core.events import HostsChecked
from cuebot_py.core.providers import Provider
from cuebot_py.dispatch.providers.commands import Runner
from cuefarm.system.files import write_secret
from cuefarm.values.units import MILLI

REFUSED_OPTIONS = {
    r"--job-name|-J": "The farm finds each job by a name of its own. Remove it.",
    r"--array|-a": "Each host is one job, and max_hosts says how many. Remove it.",
    r"--wrap": "The farm gives the script. Remove it, and see the key agent.",
    r"--wait|-W|--test-only": "sbatch must submit the job and return. Remove it.",
    r"--clusters?|-M": "Set SLURM_CLUSTERS for the server instead, so that scancel has it too.",
}
"""Options of sbatch with which the farm would lose track of a job, each with its remedy."""

_ENDED = {
    "BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY",
    "PREEMPTED", "TIMEOUT",
}  # fmt: skip
_QUEUED = {"PENDING", "CONFIGURING"}
_ORPHAN_SECONDS = 600
"""So long after the farm should have given it back, an idle agent leaves by itself."""

# The token travels in the script, since others can see a job's arguments. The shell stays in order
# to remove it, so it must pass on the signals that Slurm sends to it alone.
_SCRIPT = """\
#!/bin/sh
data=$(mktemp -d "${{SLURM_TMPDIR:-${{TMPDIR:-/tmp}}}}/cuefarm.XXXXXX") || exit
trap 'rm -rf "$data"' EXIT
chmod 711 "$data"
(umask 077; cat > "$data/client.toml") <<'END OF CONFIG'
{config}
END OF CONFIG
export CUEFARM_CONFIG="$data/client.toml" CUEFARM_AGENT_DATA="$data"
export CUEFARM_AGENT_NAME={host} CUEFARM_AGENT_EXIT_WHEN_IDLE={idle}s
export CUEFARM_AGENT_LOG_ROOT="${{CUEFARM_AGENT_LOG_ROOT:-$PWD/cuefarm-logs}}"
{agent} &
agent=$!
trap 'kill -USR1 $agent' USR1
trap 'kill -TERM $agent' TERM
while kill -0 $agent 2>/dev/null; do wait $agent; done
"""


def is_option(pattern: str, word: str) -> bool:
    """Returns whether a word is one of these options, with or without its value attached."""
    return bool(re.fullmatch(pattern, word.partition("=")[0] if word[:2] == "--" else word[:2]))


@dataclass(frozen=True, slots=True)
class Slurm:
    """A provider that is a Slurm cluster, which the server's own account can submit to."""

    provider: Provider
    runner: Runner
    options: tuple[str, ...]
    agent_words: tuple[str, ...]

    @property
    def programs(self) -> list[str]:
        return ["sbatch", "scancel", "squeue"]

    async def start(self, token: str, host: str, config: Path) -> None:
        idle = self.provider.idle_seconds + _ORPHAN_SECONDS
        agent, script = shlex.join(self.agent_words), config.with_suffix(".sbatch")
        text = _SCRIPT.format(config=config.read_text(), host=host, idle=idle, agent=agent)
        write_secret(script, text.encode())
        own = f"--job-name={_job_name(token, host)}", "--no-requeue"
        try:
            await self.runner.run(
                "sbatch", ["sbatch", *self.sbatch_options(host), *own, str(script)]
            )
        finally:
            script.unlink(missing_ok=True)

    async def stop(self, token: str, host: str, config: Path) -> None:
        """Cancels the host's job. That succeeds if there is none, and fails if Slurm is down."""
        name = f"--name={_job_name(token, host)}"
        await self.runner.run("scancel", ["scancel", f"--user={os.getuid()}", name])

    async def check(self, hosts: Mapping[str, str]) -> HostsChecked:
        every_job = "--all", "--states=all", f"--user={os.getuid()}"
        command = ["squeue", "--noheader", "--format=%j|%T|%r", *every_job]
        lines = (await self.runner.run("squeue", command)).splitlines()
        jobs = {parts[0]: parts[1:] for line in lines if len(parts := line.split("|", 2)) == 3}
        checked = HostsChecked(self.provider.pool, {}, {})
        for token, host in hosts.items():
            match jobs.get(_job_name(token, host)):
                case [state, _] if state in _ENDED:
                    checked.gone[token] = f"its Slurm job has ended as {state}"
                case [state, reason]:
                    checked.present[token] = reason[:200] if state in _QUEUED else None
                case _:
                    checked.gone[token] = "Slurm has no job for it"
        return checked

    def sbatch_options(self, host: str) -> list[str]:
        """Returns the admin's options, after a default for each thing that they leave open."""
        provider = self.provider
        defaults = {
            r"--nodes|-N": "--nodes=1",
            r"--cpus-per-\w+|-c": f"--cpus-per-task={math.ceil(provider.millicores / MILLI)}",
            r"--mem(-per-\w+)?": f"--mem={provider.memory_mib}M",
            r"--chdir|-D": f"--chdir={os.path.expanduser('~')}",  # noqa: PTH111 (it never raises)
            r"--output|-o": f"--output=cuefarm-{host}.log",
            r"--signal": "--signal=B:USR1@120",
        }
        if provider.cards:
            defaults[r"--gres|--gpus(-per-\w+)?|-G"] = f"--gres=gpu:{len(provider.cards)}"
        open_ = (x for x in defaults if not any(is_option(x, word) for word in self.options))
        return [*map(defaults.__getitem__, open_), *self.options]


def _job_name(token: str, host: str) -> str:
    """Returns a name that no other loan has, even on another farm with the same account."""
    return f"cuefarm-{host}-{token[:8]}"
