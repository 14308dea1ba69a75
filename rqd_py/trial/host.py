"""Chooses the cards that the trial may use, and tries them all at once."""

import asyncio
import os
import platform
import signal
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version

from cuefarm.client.farm import connect
from cuefarm.errors import Error
from cuefarm.model.agent_messages import CardOffer, Inventory
from rqd_py.doctor import Finding
from rqd_py.gpus.monitor import Monitor
from rqd_py.hardware import Hardware
from rqd_py.keeper_client import KeeperGone
from rqd_py.settings import Settings
from rqd_py.trial.checks import CardTrial
from rqd_py.trial.frames import Frames, with_frames

_MOST_IDLE_PERCENT = 5
"""Of a card's time and of its memory. A program that NVML does not list shows in these."""


def try_cards(settings: Settings) -> list[Finding]:
    """Runs the trial. It tries caps whether or not the settings ask for them."""
    try:
        return asyncio.run(_try_cards(replace(settings, cap_gpu_memory=True), _booked_cards()))
    except KeeperGone:
        return [Finding("Trial", "problem", "its keeper was killed or is stuck, so try again")]
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


async def _try_cards(settings: Settings, booked: set[str]) -> list[Finding]:
    task = asyncio.current_task()
    assert task
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that these, like Ctrl-C, end its frames
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    hardware = Hardware(settings)
    try:
        inventory = await hardware.survey()
        findings, idle = [await _versions(hardware.monitor)], []
        for card in inventory.cards:
            if why_not := _why_not(card, inventory, hardware.monitor, booked):
                findings.append(
                    Finding(f"GPU {card.index} trial", "note", f"left alone: {why_not}")
                )
            else:
                idle.append(card)
        if not idle:
            return [*findings, Finding("Trial", "problem", "no card is idle, so none was tried")]
        if not inventory.cap_method:
            findings.append(Finding("Trial of caps", "note", str(hardware.cap_means)))
        if trouble := hardware.parking_trouble:
            findings.append(Finding("Trial of parking", "note", f"not tried, as {trouble}"))

        async def try_idle_cards(frames: Frames) -> None:
            trials = [CardTrial(card, frames, inventory.cap_method, not trouble) for card in idle]
            await asyncio.gather(*(trial.run() for trial in trials))
            findings.extend(finding for trial in trials for finding in trial.findings)

        await with_frames(settings, hardware, try_idle_cards)
        return findings
    finally:
        await hardware.monitor.close()


async def _versions(monitor: Monitor) -> Finding:
    driver = await monitor.driver_version() or "unknown"
    system = f"Linux {platform.release()}, Python {platform.python_version()}"
    user = "not root" if os.geteuid() else "root"
    detail = f"Cuefarm {version('cuefarm')}, driver {driver}, {system}, {user}"
    return Finding("Versions", "ok", detail)


def _booked_cards() -> set[str]:
    """Returns the cards that the farm has frames on, which look idle while those frames load."""
    with suppress(Error), connect() as farm:
        return {gpu.uuid for gpu in farm.gpus() if gpu.tenants}
    return set()


def _why_not(
    card: CardOffer, inventory: Inventory, monitor: Monitor, booked: set[str]
) -> str | None:
    reading = monitor.readings[card.uuid]
    used_percent = 100 * (reading.memory_used_mib or 0) / max(card.memory_mib, 1)
    reasons = {
        "it is a MIG instance": card.mig,
        "it has a fault": card.uuid in inventory.faults,
        "the farm has a frame on it": card.uuid in booked,
        "a program is using it": monitor.processes.get(card.uuid)
        or max(reading.utilization or 0, used_percent) > _MOST_IDLE_PERCENT,
    }
    return next(filter(reasons.get, reasons), None)
