"""Carries out the calls to providers that steps have ordered, and tells the farm how each ended."""

import asyncio
import logging
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from cuebot_py.core.events import Event, ProviderAnswered
from cuebot_py.core.providers import NO_PROVIDER, ProviderCall
from cuebot_py.dispatch.providers.commands import CallFailed
from cuebot_py.dispatch.providers.file import Lender
from cuebot_py.dispatch.providers.slurm import Slurm
from cuebot_py.scheduling.borrowing import MOST_AT_ONCE
from cuebot_py.store.database import OUTAGES
from cuebot_py.store.enrolment import farm_route
from cuebot_py.store.lease import Lease, NotLeading
from cuefarm.client.config import Config, config_text
from cuefarm.model.route import Route, is_loopback
from cuefarm.model.tokens import digest_of, new_token
from cuefarm.system.files import write_secret

_log = logging.getLogger(__name__)


class ProviderCalls:
    """The calls that are under way. They last only as long as this dispatcher leads."""

    def __init__(self, lease: Lease, tell: Callable[[Event], None]) -> None:
        self._lease, self._tell = lease, tell
        self._lenders: Mapping[str, Lender] = {}
        self._folder: Path | None = None
        self._route = Route(())
        self._secrets: dict[str, str] = {}
        """By digest, the tokens of the hosts that are yet to be started."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._stops = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(MOST_AT_ONCE))
        self._being_checked: set[str] = set()

    def set_up(self, lenders: Mapping[str, Lender], folder: Path, own: Route) -> None:
        """Takes the providers, a folder for their hosts' configurations, and the way to here."""
        self._lenders, self._folder, self._route = lenders, folder.absolute(), own
        for pool, lender in lenders.items():
            _log.info("Pool %r may borrow up to %d hosts.", pool, lender.provider.max_hosts)
            for name in dict.fromkeys(lender.programs):
                if not shutil.which(lender.runner.folder / name if "/" in name else name):
                    _log.warning("Pool %r needs the program %r, which cannot be run.", pool, name)
        if lenders and all(map(is_loopback, own.addresses)):
            _log.warning("Borrowed hosts can join only from this machine. Give --listen.")

    def new_token(self) -> str:
        """Makes up a host's token, keeps it for that host's start, and returns its digest."""
        secret = new_token()
        self._secrets[digest_of(secret)] = secret
        return digest_of(secret)

    def carry_out(self, calls: Collection[ProviderCall]) -> None:
        for call in calls:
            work = self._check(call) if call.verb == "check" else self._start_or_stop(call)
            self._tasks.add(task := asyncio.create_task(work))
            task.add_done_callback(self._tasks.discard)

    def keep_only(self, hosts: Collection[str]) -> None:
        """Removes every file but these hosts' configurations. A crash or a takeover leaves some."""
        for path in self._folder.glob("*") if self._folder else ():
            if path.name.removesuffix(".toml") not in hosts:
                with suppress(OSError):
                    path.unlink()

    def stand_down(self) -> None:
        """Kills the commands, so that none can overtake what the next leader does."""
        for task in self._tasks:
            task.cancel()
        self._secrets.clear()
        self._being_checked.clear()

    async def _start_or_stop(self, call: ProviderCall) -> None:
        [(token, host)], trouble = call.hosts.items(), None
        try:
            if not ((lender := self._lenders.get(call.pool)) and self._folder):
                raise CallFailed(NO_PROVIDER)
            config = self._folder / f"{host}.toml"
            if call.verb == "start":
                await asyncio.to_thread(self._write_config, config, self._secrets.pop(token))
                await lender.start(token, host, config)
            else:
                async with self._stops[call.pool]:
                    await asyncio.to_thread(self._checked_route)
                    await lender.stop(token, host, config)
                config.unlink(missing_ok=True)
        except CallFailed as failure:
            trouble = str(failure)
        except OSError as error:
            trouble = f"the server could not {call.verb} it ({error.strerror})"
        except (NotLeading, *OUTAGES):
            trouble = "the server could not make sure that it leads"
        self._tell(ProviderAnswered(call.verb, host, token, trouble))

    async def _check(self, call: ProviderCall) -> None:
        lender = self._lenders[call.pool]
        if isinstance(lender, Slurm) and call.pool not in self._being_checked:
            self._being_checked.add(call.pool)
            with suppress(CallFailed, OSError):  # no answer says nothing of any host
                self._tell(await lender.check(call.hosts))
            self._being_checked.discard(call.pool)

    def _write_config(self, path: Path, secret: str) -> None:
        text = config_text(Config(self._checked_route(), secret))
        path.parent.mkdir(mode=0o700, exist_ok=True)
        write_secret(path, text.encode())

    def _checked_route(self) -> Route:
        """Returns the way to all the dispatchers, and raises if another of them leads by now."""
        with self._lease.checked() as connection:
            return farm_route(connection, self._route)
