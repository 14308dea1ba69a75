"""Works out what this host offers: what was found, within what the agent was given or told."""

import logging
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from cuefarm.model.agent_messages import (
    MAX_OWNER_TIMES,
    CardOffer,
    Inventory,
    Mps,
    OwnerTime,
    Reclaim,
)
from rqd_py.allowance import Limit, given_cards, memory_limit, millicores_limit
from rqd_py.gpus.caps import CapMeans, find_cap_means
from rqd_py.gpus.monitor import Device, Monitor
from rqd_py.gpus.sysfs import Sysfs
from rqd_py.keeper.platforms import machine
from rqd_py.keeper.platforms.shared import Feature
from rqd_py.owner import Activity, coming_spans
from rqd_py.paths import as_linux_names_it
from rqd_py.settings import Settings

_NOT_ASKED = "the driver is not asked"

_log = logging.getLogger(__name__)


class Hardware:
    """This host's cores, memory and cards, from which `survey` makes an inventory."""

    def __init__(self, settings: Settings) -> None:
        def stated(amount: int | None, option: str) -> Limit | None:
            return None if amount is None else Limit(amount, option)

        self.monitor = Monitor(settings.serious_xids)
        self.sysfs = Sysfs(settings.sysroot)
        self.cpus = machine.usable_cpus()
        self.millicores = stated(settings.millicores, "--cores") or millicores_limit(
            settings.sysroot
        )
        self.memory = stated(settings.memory_mib, "--memory") or memory_limit(settings.sysroot)
        self.cap_means: CapMeans | None = None
        """What was found for --cap-gpu-memory, once the host has a card that can be shared."""
        self.parking_trouble: str | None = machine.LACKS.get(Feature.GPU_PARKING, _NOT_ASKED)
        """Why frames cannot be parked off this host's cards, if they cannot."""
        self._caps_tried_on: set[str] = set()
        self._settings = settings
        self._activity = Activity(settings.sysroot) if settings.owner_idle_seconds else None
        self._nics: dict[str, tuple[str, ...]] = {}
        self._nics_were_for: list[str] = []

    async def survey(self) -> Inventory:
        settings = self._settings
        if settings.cards is None:
            if self.parking_trouble == _NOT_ASKED:
                self.parking_trouble = await self.monitor.try_checkpoints()
            await self.monitor.poll()
        cards = tuple(self._cards())
        can_cap = Feature.CAPS not in machine.LACKS
        if settings.cap_gpu_memory and can_cap:
            await self._find_cap_means(cards)
        found = [offer for device in self.monitor.devices.values() for offer in device.offers]
        return Inventory(
            millicores=self.millicores.amount,
            memory_mib=self.memory.amount,
            tags=settings.tags,
            cards=cards,
            log_root=as_linux_names_it(str(settings.log_root), settings.path_map),
            pool=settings.pool,
            gpu_variable=settings.gpu_variable,
            mps=self._mps(found) if found and can_cap else None,
            faults=dict(self.monitor.faults),
            reclaim=self._reclaim(cards),
            cap_method=self.cap_means.method if self.cap_means else None,
            owner_times=self._owner_times(cards),
        )

    def devices_of(self, uuids: Collection[str]) -> list[Device]:
        devices = list(self.monitor.devices.values())  # in one go, since a thread calls this
        return [each for each in devices if any(offer.uuid in uuids for offer in each.offers)]

    def _mps(self, cards: list[CardOffer]) -> Mps | None:
        from rqd_py.gpus.mps import find_mps  # which only a system with caps can import

        return find_mps(cards, self.monitor.permitted)

    async def _find_cap_means(self, cards: tuple[CardOffer, ...]) -> None:
        """Tries the means of capping, whenever a card that can be shared is new."""
        shareable = [card for card in cards if card.shareable and not card.mig]
        if (uuids := {card.uuid for card in shareable}) - self._caps_tried_on:
            means = await find_cap_means(self.monitor, shareable, self._settings.use_cgroups)
            self.cap_means, self._caps_tried_on = means, uuids
            _log.log(logging.INFO if means.method else logging.WARNING, "Shares: %s.", means)

    def _reclaim(self, cards: tuple[CardOffer, ...]) -> Reclaim | None:
        """Returns the owner's claim to the host or to some of its cards, if there is one now."""
        settings, now = self._settings, datetime.now().astimezone()
        if self._activity and self._activity.idle_seconds() < (settings.owner_idle_seconds or 0):
            reason = "its owner was at it lately"
        elif any(hours.include(now) for hours in settings.owner_hours):
            reason = "these are its owner's hours"
        else:
            return None
        return Reclaim(reason, self._owners_cards(cards))

    def _owner_times(self, cards: tuple[CardOffer, ...]) -> tuple[OwnerTime, ...]:
        spans = coming_spans(self._settings.owner_hours, datetime.now().astimezone())
        return tuple(
            OwnerTime(*span, self._owners_cards(cards)) for span in spans[:MAX_OWNER_TIMES]
        )

    def _owners_cards(self, cards: tuple[CardOffer, ...]) -> tuple[str, ...]:
        return tuple(card.uuid for card in cards if card.index in self._settings.owner_gpus)

    def _cards(self) -> list[CardOffer]:
        variable = self._settings.gpu_variable
        if (declared := self._settings.cards) is not None:
            return given_cards(declared, range(len(declared)), {}, variable)
        devices = sorted(self.monitor.devices.values(), key=lambda device: device.index)
        if (uuids := [device.uuid for device in devices]) != self._nics_were_for:
            nics = self.sysfs.nics(self._settings.rdma_nics)
            self._nics, self._nics_were_for = self.sysfs.nearest_nics(devices, nics), uuids
        parents = {offer.uuid: device.uuid for device in devices for offer in device.offers}
        offers = [replace(o, nics=self._nics.get(d.uuid, ())) for d in devices for o in d.offers]
        return given_cards(offers, self.monitor.permitted, parents, variable)
