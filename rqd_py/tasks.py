"""Turns a launch into a task for the keeper, with its user, environment, CPUs and devices."""

import fnmatch
import functools
import os

from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import FRAME_VARIABLES, MPS_THREADS_VARIABLE, Launch, SlotPlan
from cuefarm.values.units import MILLI
from rqd_py.children import own_environment
from rqd_py.gpus.caps import CapMeans
from rqd_py.hardware import Hardware
from rqd_py.keeper.log import shown_command
from rqd_py.keeper.messages import SlotTask, Task
from rqd_py.keeper.mps_control import PIPE_VARIABLE, pipe_folder
from rqd_py.keeper.platforms import accounts, machine
from rqd_py.keeper.platforms.shared import Account
from rqd_py.openjd.commands import in_session
from rqd_py.paths import with_paths_mapped
from rqd_py.settings import Settings


def task_for(launch: Launch, settings: Settings, hardware: Hardware) -> Task:
    """Returns the task for a launch. It may block on the studio's directory of users."""
    is_capped = bool(launch.claims) and launch.env.get(PIPE_VARIABLE) == pipe_folder()
    unmappable = None
    try:
        launch = with_paths_mapped(launch, settings.path_map, machine.NAME)
    except InvalidInput as error:
        unmappable = f"--map-path cannot be applied to it: {str(error).rstrip('.')}"
    account = accounts.account_for(launch.user)
    switches = account if account and account.uid else None
    oversubscribed = hardware.millicores.amount > len(hardware.cpus) * MILLI
    devices = hardware.devices_of(launch.claims)
    near = {cpu for device in devices for cpu in device.cpus}
    cpus = sorted(hardware.cpus, key=lambda cpu: cpu not in near)
    limit_cgroup, private_mps = _caps(launch, hardware.cap_means)
    task = Task(
        attempt_id=launch.attempt_id,
        command=list(launch.command),
        env=_environment(launch, settings, account),
        cwd=launch.cwd,
        cwd_stated=launch.cwd_stated,
        log_path=f"{settings.log_root}/{launch.log_name}",
        log_root=str(settings.log_root),
        log_link=launch.log_link,
        log_heading=_heading(launch, settings.name),
        log_limit_mib=settings.log_limit_mib,
        kill_grace_seconds=settings.kill_grace_seconds,
        use_cgroup=settings.use_cgroups,
        pinned_cores=launch.pinned_cores,
        cpus=cpus if launch.pinned_cores and not oversubscribed else [],
        uid=switches.uid if switches else None,
        gids=list(switches.gids) if switches else [],
        claims=launch.claims,
        memory_mib=launch.memory_mib,
        timeout_seconds=launch.timeout_seconds,
        log_timeout_seconds=launch.log_timeout_seconds,
        required_files=list(launch.required_files),
        fresh_files=launch.fresh_files,
        progress_pattern=launch.progress_pattern,
        fail_pattern=launch.fail_pattern,
        skipping_files=list(launch.skipping_files),
        slot=_slot_task(launch.slot) if launch.slot else None,
        umask=settings.umask,
        tmp_root="" if "TMPDIR" in launch.env else str(settings.frame_tmp or ""),
        mps_folder=pipe_folder() if is_capped else "",
        limit_cgroup=limit_cgroup,
        private_mps=private_mps,
        sysroot=str(settings.sysroot.absolute()),
        denied_devices=hardware.sysfs.other_cards_files(devices, launch.claims)
        if settings.deny_other_gpus
        else [],
        refusal=unmappable or _refusal(launch.user, account, settings),
    )
    return in_session(task, launch.step, settings.path_map) if launch.step else task


def rights_of(user: str, settings: Settings) -> list[int] | None:
    """Returns the uid and then the groups that a user's frames get, or None if they are refused.

    The list is empty if they keep the agent's own.
    """
    if not (account := accounts.account_for(user)) or _refusal(user, account, settings):
        return None
    return [account.uid, *account.gids] if account.uid else []


def _slot_task(plan: SlotPlan) -> SlotTask:
    return SlotTask(plan.key, list(plan.setup), list(plan.teardown), list(FRAME_VARIABLES))


def _caps(launch: Launch, means: CapMeans | None) -> tuple[bool, bool]:
    """Returns whether a frame gets a limit for its cgroup, and whether a private MPS daemon.

    It gets both if it has a cap on its threads too, which only MPS can enforce.
    """
    if not (launch.cap_gpu_memory and means):
        return False, False
    if means.cgroup_trouble:
        return False, True
    return True, MPS_THREADS_VARIABLE in launch.env and not means.mps_trouble


def _refusal(user: str, account: Account | None, settings: Settings) -> str | None:
    if account is None:
        return f"its owner {user!r} has no account on {settings.name}; make one there"
    if account.uid == 0 and not settings.allow_root:
        return (
            f"{settings.name} does not run root's jobs; submit as another user, or start its "
            "agent with --allow-root"
        )
    return None


def _environment(launch: Launch, settings: Settings, account: Account | None) -> dict[str, str]:
    """Returns a frame's variables. Each source overrides those before it."""
    # Python would hold back what it prints, and so look silent.
    env = {"PYTHONUNBUFFERED": "1"} if launch.log_timeout_seconds else {}
    env |= _passed(*accounts.PASSED, *settings.pass_env)
    if account:
        env |= account.env
    if threads := launch.env.get("CUE_THREADS"):
        env |= dict.fromkeys(settings.thread_env, threads)
    return {accounts.variable_name(name): value for name, value in (env | launch.env).items()}


@functools.cache
def _passed(*patterns: str) -> dict[str, str]:
    return {"PATH": os.defpath} | {
        name: value
        for name, value in own_environment().items()
        if any(fnmatch.fnmatchcase(name, accounts.variable_name(each)) for each in patterns)
    }


def _heading(launch: Launch, host: str) -> str:
    indices = launch.env.get("CUE_GPU_CORES")
    cards = f", GPU {indices}" if indices else ""
    command = shown_command(launch.command)
    return f"Attempt {launch.env.get('CUE_ATTEMPT')} on {host}{cards}: {command}"
