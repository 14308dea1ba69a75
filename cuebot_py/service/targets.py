"""The calls about targets that are more than a change of settings."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.dispatch.notifications import delivery
from cuebot_py.dispatch.notifications.errors import Undelivered
from cuebot_py.service.access import CALLER, checked_as
from cuebot_py.service.reader import Reader
from cuebot_py.store import outbox
from cuefarm.errors import Refused, no_such
from cuefarm.model.settings import is_unset
from cuefarm.model.targets import TARGET, TargetInfo, parse_target
from cuefarm.values.checks import check_text


class Targets:
    """Lists and tests the places that the farm sends news to."""

    def __init__(self, dispatcher: Dispatcher, reader: Reader) -> None:
        self._notifier = dispatcher.notifier
        self._read = reader.read

    @checked_as("ListTargets")
    async def list_targets(self) -> list[TargetInfo]:
        listed = await self._read(outbox.list_targets)
        return [replace(each, trouble=self._notifier.trouble_of(each.name)) for each in listed]

    @checked_as("TestTarget")
    async def test_target(self, name: str) -> None:
        """Sends a message now, and raises `Refused` with the cause if it does not arrive."""
        targets = await self._read(outbox.read_targets)
        if check_text(name, "name") not in targets:
            raise no_such(TARGET, name, targets)
        try:
            await self._notifier.test(targets[name], CALLER.get().name)
        except Undelivered as error:
            raise Refused(
                f"The message to target {name!r} failed: {error}. Check its URL, and that the "
                "dispatcher's machine can reach it."
            ) from None


async def check_new_url(name: str, settings: Mapping[str, str]) -> None:
    """Refuses a target's URL that Apprise cannot read, which the rules have no way to ask it."""
    if not is_unset(settings.get("url", "")):
        await asyncio.to_thread(delivery.check, parse_target(name, settings))
