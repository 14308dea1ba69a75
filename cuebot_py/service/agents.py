"""Checks what agents report and turns it into events, and gives them the dispatcher's orders."""

import asyncio
import copy
import dataclasses
import time
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from cuebot_py.core.events import HostReported
from cuebot_py.dispatch.agent_streams import AgentStream
from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.service.access import CALLER, checked_as
from cuebot_py.service.authentication import Authenticator
from cuefarm.errors import NOT_READY, Error, InvalidInput, NotReady
from cuefarm.model.agent_messages import (
    GPU_TIME_SOURCES,
    SILENCE_SECONDS,
    CardReading,
    Hello,
    Orders,
    Readings,
    Report,
    Result,
    check_inventory,
)
from cuefarm.model.spec import LINUX
from cuefarm.values.checks import check_name
from cuefarm.values.units import MAX_SECONDS

_MAX_RESULT_TEXT = 16_384
_MOST_CAPABILITIES = 100
_MOST_WATTS = 1e6
_LONGEST_STATUS = 200
_MOST_SECONDS = 10_000 * MAX_SECONDS
_SILENT = f"{NOT_READY} to wait any longer for this host's report."


class Agents:
    """The calls that agents make."""

    def __init__(self, dispatcher: Dispatcher, authenticator: Authenticator) -> None:
        self._dispatcher = dispatcher
        self._authenticator = authenticator

    @checked_as("Join")
    async def join(self, reports: AsyncIterator[Report]) -> AsyncGenerator[Orders, None]:
        """Takes in a host's reports and yields its orders. It is connected until this is closed."""
        first = await _first_report(reports)
        if not first.hello:
            raise InvalidInput("An agent's first report must be a hello. Upgrade the agent.")
        check_name(first.hello.name, "host name")
        check_name(first.hello.identity, "identity")
        check_name(first.hello.boot or "unknown", "boot")
        _check_abilities(first.hello)
        CALLER.get().require_own_host(first.hello.name)
        check_inventory(first.hello.inventory)
        pool = self._authenticator.token_with(CALLER.get().digest).pool  # or it is revoked by now
        ended = tuple(result.attempt_id for result in first.results)
        with self._dispatcher.join(first.hello, _card_readings(first), pool, ended) as stream:
            self._take(stream, first)
            listener = asyncio.create_task(self._listen(stream, reports))
            timer = asyncio.create_task(_end_when_silent(stream))
            try:
                while True:
                    yield await stream.next_orders()
            finally:
                listener.cancel()
                timer.cancel()

    async def _listen(self, stream: AgentStream, reports: AsyncIterator[Report]) -> None:
        try:
            async for report in reports:
                self._take(stream, report)
                del report  # its thumbnails may be large, and the next may be far off
            stream.send(NotReady(_SILENT))
        except Error as error:
            stream.send(copy.copy(error))  # whose traceback would be in a cycle with the stream

    def _take(self, stream: AgentStream, report: Report) -> None:
        self._authenticator.token_with(CALLER.get().digest)  # it may have been revoked since
        stream.heard_at = time.monotonic()
        if inventory := report.inventory or (report.hello and report.hello.inventory):
            check_inventory(inventory)
            stream.cards = {card.uuid for card in inventory.cards}
        cards = {
            uuid: each for uuid, each in _card_readings(report).items() if uuid in stream.cards
        }
        if report.readings:
            self._dispatcher.take_readings(stream, Readings(cards, report.readings.attempts))
        for part in report.log_parts:
            stream.deliver(part)
        urgent = bool(report.results or report.moves or report.inventory or report.leaving)
        if urgent or cards:
            results = tuple(map(storable, report.results))
            news = results, report.inventory, cards, report.leaving, tuple(report.moves)
            self._dispatcher.tell(HostReported(stream.id, *news), urgent=urgent)


def _check_abilities(hello: Hello) -> None:
    """Checks the system and the capabilities that an agent names, which may be unknown here."""
    check_name(hello.os or LINUX, "os")
    if len(hello.capabilities) > _MOST_CAPABILITIES:
        raise InvalidInput(f"An agent can have up to {_MOST_CAPABILITIES} capabilities.")
    for capability in hello.capabilities:
        check_name(capability, "capability")


def _card_readings(report: Report) -> dict[str, CardReading]:
    return report.readings.cards if report.readings else {}


async def _first_report(reports: AsyncIterator[Report]) -> Report:
    try:
        async with asyncio.timeout(SILENCE_SECONDS):
            return await anext(reports)
    except (TimeoutError, StopAsyncIteration):
        raise NotReady(_SILENT) from None


async def _end_when_silent(stream: AgentStream) -> None:
    """Hangs up on an agent that has stopped reporting. A timer for each report would cost more."""
    while (seconds := stream.heard_at + SILENCE_SECONDS - time.monotonic()) > 0:
        await asyncio.sleep(seconds)
    stream.send(NotReady(_SILENT))


def storable(result: Result) -> Result:
    """Returns the result without whatever PostgreSQL would refuse, such as a NUL in its log."""
    usage = result.usage
    times = {name: getattr(usage, name) for name in ("run_seconds", "cpu_seconds", "gpu_seconds")}
    absurd: dict[str, Any] = {
        name: None for name, n in times.items() if n and not 0 < n <= _MOST_SECONDS
    }
    if usage.gpu_joules and not 0 < usage.gpu_joules <= _MOST_SECONDS * _MOST_WATTS:
        absurd["gpu_joules"] = None
    if usage.progress and not 0 < usage.progress <= 1:
        absurd["progress"] = None
    if usage.status:
        absurd["status"] = usage.status[:_LONGEST_STATUS].replace("\0", "")
    if usage.gpu_time_source not in (None, *GPU_TIME_SOURCES):
        absurd["gpu_time_source"] = None
    if not (absurd or usage.flags or result.reason or result.log_tail):
        return result

    def text(value: str | None) -> str | None:
        return value and value[-_MAX_RESULT_TEXT:].replace("\0", "\N{REPLACEMENT CHARACTER}")

    flags = tuple(flag for flag in usage.flags[:10] if flag.isidentifier())
    usage = dataclasses.replace(usage, flags=flags, **absurd)
    reason, log_tail = text(result.reason), text(result.log_tail)
    return dataclasses.replace(result, reason=reason, log_tail=log_tail, usage=usage)
