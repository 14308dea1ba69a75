"""Finds out who a caller is from its token, and refuses one that is unknown or revoked."""

import asyncio
import time

import sqlalchemy as sa

from cuebot_py.dispatch.keyring import Keyring
from cuebot_py.service.access import Caller
from cuebot_py.store.database import reading
from cuebot_py.store.enrolment import token_rows
from cuebot_py.store.rows import Row
from cuefarm.errors import Unauthorized
from cuefarm.model.records.settings import TokenInfo
from cuefarm.model.tokens import digest_of

_REREAD_SECONDS = 1.0


class Authenticator:
    """Checks a caller's token against those that the farm has issued."""

    def __init__(self, keyring: Keyring, database: sa.Engine) -> None:
        self._keyring = keyring
        self._database = database
        self._read_at = -_REREAD_SECONDS
        self._reading = asyncio.Lock()

    async def authenticate(self, authorization: str, login: str = "") -> Caller:
        """Returns the caller who bears the token in an Authorization header, or refuses it."""
        return await self.caller_with(digest_of(authorization.removeprefix("Bearer ")), login)

    async def caller_with(self, digest: str, login: str = "") -> Caller:
        """Returns the caller whose token has this digest. Knowing a digest proves nothing."""
        if digest not in self._keyring.tokens:  # it may be that of a new standby
            await self.reread()
        return Caller(digest, self.token_with(digest), login)

    def token_with(self, digest: str) -> TokenInfo:
        remedy = "Ask an admin to run `cuefarm token create`."
        if not (token := self._keyring.tokens.get(digest)):
            raise Unauthorized(f"The farm refused the token, which it does not know. {remedy}")
        if token.revoked_at:
            raise Unauthorized(f"The farm refused the token, which was revoked. {remedy}")
        return token

    async def reread(self) -> None:
        """Reads the tokens again, but seldom, so that a flood of wrong tokens does not reach the
        database.
        """

        def read() -> list[Row]:
            with reading(self._database) as connection:
                return token_rows(connection)

        async with self._reading:
            if time.monotonic() - self._read_at >= _REREAD_SECONDS:
                self._keyring.merge(await asyncio.to_thread(read))
                self._read_at = time.monotonic()
