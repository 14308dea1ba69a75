"""Finds what an agent with these settings would offer, and why not more, for `cuefarm doctor`."""

import asyncio
import os
from collections.abc import Iterator
from dataclasses import dataclass

from cuefarm.client.farm import connect
from cuefarm.errors import Error
from cuefarm.model.agent_messages import CardOffer, Inventory
from cuefarm.model.needs import FAR, GPU_LINKS
from cuefarm.system.folders import corrupt_state, is_sound
from cuefarm.values.units import MILLI, counted, format_size
from rqd_py.hardware import Hardware
from rqd_py.keeper.platforms import accounts, machine
from rqd_py.keeper.platforms.shared import Feature
from rqd_py.pictures import inspectors
from rqd_py.settings import Settings
from rqd_py.state import SKIP_REMEDY, check_spool

# Each remedy is found by a phrase in NVML's message.
_REMEDIES = {
    "Library Not Found": "install NVIDIA's driver; in a container, run it with --gpus",
    "Driver Not Loaded": "load it with modprobe nvidia, or reboot",
    "mismatch": "the driver was upgraded, so reboot",
    "Permissions": "this user or cgroup may not open its device file",
    "lost": "it fell off the bus, so reboot, and check its power and seating",
    "reset": "reset it with nvidia-smi -r",
    "no answer": "the driver hangs on it, so reset it or reboot",
}


@dataclass(frozen=True, slots=True)
class Finding:
    """One line of the doctor's report."""

    subject: str
    state: str
    """How grave it is: `ok`, `note` or `problem`."""
    detail: str


def examine(settings: Settings) -> list[Finding]:
    async def survey() -> Inventory:
        try:
            return await hardware.survey()
        finally:
            await hardware.monitor.close()

    hardware = Hardware(settings)
    inventory = asyncio.run(survey())
    cores, memory = hardware.millicores, hardware.memory
    return [
        Finding("Cores", "ok", f"{cores.amount / MILLI:g}, going by {cores.source}"),
        Finding("Memory", "ok", f"{format_size(memory.amount)}, going by {memory.source}"),
        *(_offered(card, inventory) for card in inventory.cards),
        *_not_offered(settings, inventory, hardware),
        *_gpu_memory(settings, inventory),
        *_sharing(settings, inventory, hardware),
        *_parking(settings, inventory, hardware),
        _pictures(),
        *_templates(),
        Finding("Account", "ok", f"frames run as {accounts.describe()}"),
        *_state(settings),
        *_farm(settings.name),
    ]


def _offered(card: CardOffer, inventory: Inventory) -> Finding:
    subject = f"GPU {card.index}"
    if fault := inventory.faults.get(card.uuid):
        return Finding(subject, "problem", f"{card.model} would be quarantined: {fault}")
    facts = [card.model, format_size(card.memory_mib), "declared" if card.declared else card.uuid]
    others = {n: far for n, far in enumerate(card.distances) if n != card.index and far < FAR}
    if others:
        nearest = [str(index) for index, far in others.items() if far == min(others.values())]
        facts.append(f"{GPU_LINKS[min(others.values())]} to GPU {','.join(nearest)}")
    if card.nics:
        facts.append(f"near {','.join(card.nics)}")
    if not card.shareable:
        facts.append("in exclusive-process mode, so never shared")
    return Finding(subject, "ok", ", ".join(facts))


def _not_offered(settings: Settings, inventory: Inventory, hardware: Hardware) -> Iterator[Finding]:
    monitor, on_bus = hardware.monitor, hardware.sysfs.nvidia_cards()
    found = settings.cards or [offer for each in monitor.devices.values() for offer in each.offers]
    given = os.environ.get(settings.gpu_variable, os.environ.get("ROCR_VISIBLE_DEVICES"))
    cause = "its Slurm job has no GPU" if given is None else f"the agent was given only {given!r}"
    for card in found:
        if card.uuid not in {offered.uuid for offered in inventory.cards}:
            yield Finding(f"GPU {card.index}", "note", f"{card.model} is not offered, as {cause}")
    if settings.cards is not None:
        yield Finding("Driver", "note", "NVML is not asked, since --gpus is given")
        return
    for index, trouble in monitor.troubles.items():
        remedy = next((f": {text}" for key, text in _REMEDIES.items() if key in trouble), "")
        if index is None and not on_bus and ("Not Found" in trouble or "Not Loaded" in trouble):
            yield Finding("GPUs", "note", "none: there is no NVIDIA driver, and no card on the bus")
        else:
            yield Finding(
                "Driver" if index is None else f"GPU {index}", "problem", trouble + remedy
            )
    for bus_id in sorted(on_bus.keys() - {device.bus_id for device in monitor.devices.values()}):
        if (driver := on_bus[bus_id]) != "nvidia":
            holder = f"the {driver} driver has it" if driver else "no driver has taken it"
            yield Finding(bus_id, "problem", f"an NVIDIA card is there, and {holder}")
        elif not monitor.troubles:
            yield Finding(bus_id, "note", "NVML hides this card, as it does from a container")


def _gpu_memory(settings: Settings, inventory: Inventory) -> Iterator[Finding]:
    if machine.NVML_HIDES_MEMORY and inventory.cards and settings.cards is None:
        if machine.gpu_memory_by_process() is None:
            detail = "the system has no counters, so a frame's is known only while it is alone"
            yield Finding("GPU memory", "note", detail)
        else:
            yield Finding("GPU memory", "ok", "each frame's comes from the system's counters")


def _templates() -> Iterator[Finding]:
    if lack := machine.LACKS.get(Feature.OPENJD):
        yield Finding(Feature.OPENJD, "note", f"none runs here, as {lack}")


def _sharing(settings: Settings, inventory: Inventory, hardware: Hardware) -> Iterator[Finding]:
    if lack := machine.LACKS.get(Feature.CAPS):
        state = "problem" if settings.cap_gpu_memory else "note"
        yield Finding(Feature.CAPS, state, f"shares of a card are booked only, as {lack}")
        return
    if means := hardware.cap_means:
        yield Finding("Caps", "ok" if means.method else "problem", str(means))
    if inventory.cap_method:
        yield Finding("Shares", "ok", f"enforced by {inventory.cap_method}, for every user")
    elif mps := inventory.mps:
        whom = "" if mps.one_user else f" for {mps.user or 'one user at a time'}"
        yield Finding("Shares", "ok", f"MPS can enforce them{whom}, through {mps.pipe_folder}")
        if apart := [str(card.index) for card in inventory.cards if card.uuid in mps.unserved]:
            remedy = "name cards by UUID in the daemon's CUDA_VISIBLE_DEVICES"
            yield Finding("Shares", "note", f"booked only on GPU {', '.join(apart)}; {remedy}")
    elif inventory.cards:
        remedy = "" if settings.cap_gpu_memory else "; --cap-gpu-memory has the agent cap them"
        detail = f"booked only, as no CUDA MPS daemon serves this user{remedy}"
        yield Finding("Shares", "note", detail)
    for pattern in settings.rdma_nics:
        if not hardware.sysfs.nics([pattern]):
            yield Finding("RDMA", "problem", f"nothing in /sys/class/infiniband matches {pattern}")


def _parking(settings: Settings, inventory: Inventory, hardware: Hardware) -> Iterator[Finding]:
    if inventory.cards and settings.cards is None:
        if trouble := hardware.parking_trouble:
            yield Finding("Parking", "note", f"only CPU frames can be parked, as {trouble}")
        else:
            yield Finding("Parking", "ok", "the driver has the calls; --gpu-trial tries them")


def _pictures() -> Finding:
    if inspectors.is_installed():
        return Finding("Pictures", "ok", "they can be checked here")
    return Finding("Pictures", "note", "they are not checked here; pip install 'cuefarm[pictures]'")


def _state(settings: Settings) -> Iterator[Finding]:
    try:
        check_spool(settings.data, skip_corrupt=False)
        if (path := settings.data / "agent.id").exists() and not is_sound(path.read_bytes()):
            raise corrupt_state("agent", str(path), SKIP_REMEDY)
    except Error as error:
        yield Finding("State", "problem", str(error))
    except OSError as error:
        yield Finding("State", "note", f"{error.filename} cannot be read: {error.strerror}")


def _farm(name: str) -> Iterator[Finding]:
    try:
        with connect() as farm:
            hosts, gpus = farm.hosts(), farm.gpus()
    except Error as error:
        yield Finding("Farm", "note", str(error))
        return
    host = next((host for host in hosts if host.name == name), None)
    if not host:
        yield Finding("Farm", "note", f"it has {counted(len(hosts), 'host')}, and none is {name}")
        return
    well = host.state == "up" and not host.locked
    locked = " and locked" if host.locked else ""
    status = f"{name} is {host.state}{locked}, in pool {host.pool}"
    yield Finding("Farm", "ok" if well else "note", status)
    for gpu in gpus:
        if gpu.host == name and gpu.state != "ok":
            state = "note" if gpu.state == "locked" else "problem"
            cause = f" ({gpu.fault}); `cuefarm gpu clear` ends that" if gpu.fault else ""
            yield Finding(
                f"GPU {gpu.index}", state, f"the farm has {gpu.uuid} as {gpu.state}{cause}"
            )
