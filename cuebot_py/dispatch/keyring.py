"""The farm's tokens, by digest.

A token is only ever added and then revoked. So rows merge in any order, and a read that was under
way during a revocation cannot undo it.
"""

from collections.abc import Iterable

from cuebot_py.core.loans import token_name
from cuebot_py.store.restore import from_row
from cuebot_py.store.rows import Row
from cuefarm.model.records.settings import TokenInfo


class Keyring:
    """The tokens that this dispatcher has seen, revoked ones included."""

    def __init__(self) -> None:
        self.tokens: dict[str, TokenInfo] = {}

    def merge(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row["revoked_at"] or row["digest"] not in self.tokens:
                self.tokens[row["digest"]] = from_row(TokenInfo, row)

    def named(self, name: str) -> dict[str, TokenInfo]:
        """Returns the tokens of this name that are not revoked."""
        return {d: t for d, t in self.tokens.items() if t.name == name and not t.revoked_at}

    def listed(self) -> list[TokenInfo]:
        """Returns the tokens from the oldest on, less those of a borrowed host's earlier loans."""
        tokens = sorted(self.tokens.values(), key=lambda token: token.created_at)
        latest = {token.name: token for token in tokens}
        return [
            token
            for token in tokens
            if token is latest[token.name]
            or not (token.revoked_at and token.host and token.name == token_name(token.host))
        ]
