"""Signs people in to the web page. A session acts as the token that began it, and ends with it.

The secret of a session, or of a one-time link, begins with its token's digest. So a stranger's
guess is refused without a look at the database.
"""

import asyncio
import secrets
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.service.access import CALLER, Caller, checked_as
from cuebot_py.service.authentication import Authenticator
from cuebot_py.service.reader import Reader
from cuebot_py.store import web_sessions
from cuebot_py.store.database import writing
from cuefarm.errors import Refused, Unauthorized
from cuefarm.model.tokens import digest_of

_P = ParamSpec("_P")
_T = TypeVar("_T")

SESSION_LIFETIME = timedelta(days=30)
SESSION_ENDED = "The session has ended. Sign in again."
_LINK_LIFETIME = timedelta(minutes=10)


class Sessions:
    """Makes, finds and ends sessions, which are stored, so that they outlast a restart."""

    def __init__(
        self, dispatcher: Dispatcher, database: sa.Engine, authenticator: Authenticator
    ) -> None:
        self._dispatcher, self._database = dispatcher, database
        self._reader = Reader(dispatcher, database)
        self._authenticator = authenticator
        self._ended: set[str] = set()  # so that open streams need not look at the database

    @checked_as("CreateSignInLink")
    async def create_sign_in_link(self, job: str | None) -> str:
        """Returns an address that signs one browser in as the caller, and then shows the job."""
        if not (page := self._dispatcher.notifier.page):
            raise Refused("This farm serves no page. Have its server started with --http.")
        link = page.link_to(None if job is None else await self._reader.job_id(job))
        return f"{link}?sign-in={await self._add(True, _LINK_LIFETIME)}"

    @checked_as("CreateSignInLink")
    async def begin(self) -> str:
        """Returns the secret of a new session for the caller."""
        return await self._add(False, SESSION_LIFETIME)

    async def end(self) -> None:
        """Ends the caller's session, if it has one."""
        if session := CALLER.get().session:
            await self._write(web_sessions.remove, session, False)
            self._ended.add(session)

    def require_still_in(self, caller: Caller) -> None:
        """Refuses a caller who has since signed out, or whose token was revoked."""
        self._authenticator.token_with(caller.digest)
        if caller.session in self._ended:
            raise Unauthorized(SESSION_ENDED)

    async def caller_in(self, secret: str) -> Caller:
        """Returns the caller who has this session, or refuses it."""
        caller = await self._authenticator.caller_with(secret.partition(".")[0])
        session = digest_of(secret)
        if (login := await self._reader.read(web_sessions.login_of, session)) is None:
            raise Unauthorized(SESSION_ENDED)
        return replace(caller, login=login, session=session)

    async def use_link(self, secret: str) -> Caller:
        """Returns the caller who asked for a link, which then works no more."""
        caller = await self._authenticator.caller_with(secret.partition(".")[0])
        if (login := await self._write(web_sessions.remove, digest_of(secret), True)) is None:
            raise Unauthorized("That link was used, or is too old. Run `cuefarm web` for another.")
        return replace(caller, login=login)

    async def _add(self, is_link: bool, lifetime: timedelta) -> str:
        caller = CALLER.get()
        secret = f"{caller.digest}.{secrets.token_urlsafe(32)}"
        await self._write(web_sessions.add, digest_of(secret), caller.login, is_link, lifetime)
        return secret

    async def _write(
        self,
        change: Callable[Concatenate[sa.Connection, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        def write() -> _T:
            with writing(self._database) as connection:
                return change(connection, *args, **kwargs)

        return await self._dispatcher.unless_stalled(asyncio.to_thread(write))
