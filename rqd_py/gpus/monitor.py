"""Keeps the cards as the probe last saw them.

One bad card hides no other, and a blip drops none.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from cuefarm.model.agent_messages import CardOffer, CardReading
from rqd_py.gpus.probe_client import CALL_SECONDS, ProbeClient

SERIOUS_XIDS = (46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 155, 156, 158)
"""The driver's error codes (Xids) that quarantine a card by default.

They are those for which NVIDIA's catalogue has the card reset or repaired, and not a program
restarted. 109 is left out, as in NVIDIA's Kubernetes plugin: a long kernel can cause it.
"""
_MISSES_ALLOWED = 2


@dataclass(slots=True)
class Device:
    """A physical card."""

    uuid: str
    index: int
    offers: list[CardOffer]
    """What can be booked of it: the card itself, or its MIG instances."""
    bus_id: str | None = None
    minor: int | None = None
    cpus: list[int] = field(default_factory=list)
    """The CPUs that are nearest to it."""
    instances: dict[str, list[int]] = field(default_factory=dict)
    """The ids of the GPU instance and the compute instance behind each MIG offer, by its UUID."""
    misses: int = 0
    """How many polls in a row it has not answered."""


class Monitor:
    """Polls the probe, and keeps each card's offers, readings, processes and faults."""

    def __init__(
        self, serious_xids: Collection[int] = SERIOUS_XIDS, call_seconds: float = CALL_SECONDS
    ) -> None:
        self.devices: dict[str, Device] = {}
        self.faults: dict[str, str] = {}
        """Each card's latest fault. Like the next two, it is keyed by the UUID of the offer."""
        self.readings: dict[str, CardReading] = {}
        """The readings of the cards that answered the last poll."""
        self.processes: dict[str, dict[int, int | None]] = {}
        """The MiB that each process id uses, for the cards whose driver lists them."""
        self.troubles: dict[int | None, str] = {}
        """Why a card offers nothing, by its index. Under None is why no card does."""
        self.permitted: list[int] = []
        """The indices of the cards that this process may open, in the order that CUDA counts."""
        self.xid_cards: set[str] = set()
        """The UUIDs of the cards that raised any Xid between the last two polls."""
        self._serious_xids = serious_xids
        self._probe = ProbeClient(call_seconds)
        self._memory_faults: dict[str, str | None] = {}
        self._links: list[list[int]] = []
        self._linked: list[tuple[int, str]] = []

    async def poll(self) -> None:
        counted = await self._probe.ask("count")
        answers = [await self._probe.ask(str(index)) for index in range(counted.get("count", 0))]
        xids = (await self._probe.ask("xids")).get("xids", ()) if answers else ()
        if not answers:
            await self.close()  # a new process gets a fresh start with the driver
        answered = [(index, each["uuid"]) for index, each in enumerate(answers) if "uuid" in each]
        if not set(answered) <= set(self._linked):
            links = await self._probe.ask("links")
            self._links, self._linked = links.get("links", []), answered if "links" in links else []
        # Nothing is awaited from here on, so that nobody sees half of a poll.
        self.troubles = {None: counted["error"]} if "error" in counted else {}
        self.permitted = [index for index, each in enumerate(answers) if not each.get("forbidden")]
        self.readings, self.processes = {}, {}
        self.xid_cards = {uuid for uuid, _ in xids}
        for device in self.devices.values():
            device.misses += 1
        for index, answer in enumerate(answers):
            if trouble := answer.get("error") or answer["unusable"]:
                self.troubles[index] = trouble
            if "uuid" in answer:
                self._take(index, answer)
        self._drop_the_silent(
            [index for index, each in enumerate(answers) if each.get("lost")], xids
        )

    async def read_work(self, uuids: Collection[str]) -> list[dict[str, Any]]:
        """Returns quick readings of those of these offers that answered the last poll."""
        indices = [
            device.index
            for device in self.devices.values()
            if not device.misses and any(offer.uuid in uuids for offer in device.offers)
        ]
        answers = [await self._probe.ask(f"work {index}") for index in indices]
        return [part for each in answers for part in each.get("work", ()) if part["uuid"] in uuids]

    async def try_cgroup_limits(self, uuids: Collection[str]) -> str | None:
        """Returns why the driver cannot limit a cgroup's memory on these cards, if it cannot."""
        answer = await self._probe.ask(f"limits {' '.join(uuids)}")
        return answer.get("error") or answer.get("trouble")

    async def try_checkpoints(self) -> str | None:
        """Returns why the driver cannot move a process off its cards, if it cannot."""
        answer = await self._probe.ask("checkpoints")
        return answer.get("error") or answer.get("trouble")

    async def driver_version(self) -> str | None:
        return (await self._probe.ask("driver")).get("driver")

    async def close(self) -> None:
        await self._probe.close()

    def _take(self, index: int, answer: dict[str, Any]) -> None:
        distances = tuple(self._links[index]) if index < len(self._links) > 1 else ()
        offers = [
            CardOffer(**part["offer"], distances=distances, reserved_mib=part["reserved_mib"])
            for part in answer["parts"]
        ]
        device = Device(answer["uuid"], index, offers, **answer["site"])
        self.devices[device.uuid] = device
        for offer, part in zip(offers, answer["parts"], strict=True):
            self.readings[offer.uuid] = CardReading(**part["reading"])
            if part["instance"]:
                device.instances[offer.uuid] = part["instance"]
            if part["processes"] is not None:
                self.processes[offer.uuid] = dict(part["processes"])
        if (fault := answer["memory_fault"]) and fault != self._memory_faults.get(device.uuid):
            self._blame(device, fault)
        self._memory_faults[device.uuid] = fault

    def _drop_the_silent(self, lost: list[int], xids: Collection[tuple[str, int]]) -> None:
        """Records serious Xids and lost cards as faults, and drops the lost and the long silent."""
        for device in list(self.devices.values()):
            serious = [
                xid for uuid, xid in xids if uuid == device.uuid and xid in self._serious_xids
            ]
            is_lost = device.misses and device.index in lost
            if serious or is_lost:
                cause = f"Xid {serious[0]}" if serious else "NVML lost it"
                self._blame(device, f"{cause} at {datetime.now().astimezone():%Y-%m-%d %H:%M:%S}")
            if is_lost or device.misses > _MISSES_ALLOWED:
                del self.devices[device.uuid]

    def _blame(self, device: Device, fault: str) -> None:
        # The dispatcher takes a text that it has seen before for a fault that it has dealt with.
        for offer in device.offers:
            is_repeat = self.faults.get(offer.uuid) == fault
            self.faults[offer.uuid] = f"{fault}, again" if is_repeat else fault
