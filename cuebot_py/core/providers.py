"""Providers, and the loans of their hosts. The rules that change a loan are in `loans.py`."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from cuebot_py.core.hosts import Card, Host, HostState
from cuefarm.model.agent_messages import CardOffer
from cuefarm.model.capabilities import OPENJD, PICTURES, PROVIDED

NO_PROVIDER = "this server has no provider for its pool"


@dataclass(frozen=True, slots=True)
class Provider:
    """What the rules know of a pool's provider: how many hosts it may lend, and what one has."""

    pool: str
    max_hosts: int
    millicores: int
    memory_mib: int
    cards: tuple[tuple[str, int], ...] = ()
    """The model and the memory of each, which are "" and 0 where the admin gave only a count."""
    tags: tuple[str, ...] = ()
    idle_seconds: int = 300
    join_seconds: int = 600
    """How long a host may take to join."""
    can_check: bool = False
    """Whether it can be asked what has become of a host, as Slurm can."""

    def host_names(self) -> Iterator[str]:
        """Yields names without end, of letters that are safe in a shell, in DNS and in a cloud."""
        stem = re.sub(r"[^a-z0-9]+", "-", self.pool.lower())[:50].strip("-") or "host"
        return (f"{stem}-{number}" for number in itertools.count(1))

    def imagine(self, name: str) -> Host:
        """Returns a host as this provider's should be once it has joined.

        What an admin cannot state, such as links and extras, it is taken to have.
        """
        host = Host(name, "", state=HostState.UP, pool=self.pool, tags=self.tags)
        host.capabilities = *PROVIDED, OPENJD, PICTURES
        host.millicores.offer(self.millicores)
        host.memory_mib.offer(self.memory_mib)
        linked = (0,) * len(self.cards)
        for index, (model, memory_mib) in enumerate(self.cards):
            card = host.cards[f"{name}/{index}"] = Card(f"{name}/{index}")
            card.offer(CardOffer(card.uuid, index, model, memory_mib, distances=linked))
        return host


@dataclass(slots=True)
class TrackRecord:
    """How a provider has lately done. It is not stored, so a restart tries the provider at once."""

    failures: int = 0
    """How many times in a row it has failed."""
    trouble: str = ""
    rests_until: float = 0
    """On the farm's clock, as is `checked_at`."""
    checked_at: float = 0
    seconds_to_join: float | None = None
    """How long its latest host took."""
    last_host: str = ""


class LoanPhase(StrEnum):
    """Where a loan is in its life. The words are public, as a host's `loan`."""

    STARTING = "starting"
    JOINED = "joined"
    STOPPING = "stopping"
    ENDED = "ended"


@dataclass(slots=True)
class Loan:
    """One host of a provider, from the moment that it is asked for until it is known to be gone."""

    token: str
    """The digest of its host's token, which also identifies the loan."""
    host: str
    pool: str
    gpus: int
    """How many its host should have."""
    asked_at: datetime
    phase: LoanPhase = LoanPhase.STARTING
    is_confirmed: bool = False
    """Whether the provider is known to have taken the request."""
    joined_at: datetime | None = None
    stopped_at: datetime | None = None
    trouble: str | None = None
    """Why its host could not be stopped."""

    # The rest is not stored. Times are on the farm's clock, so they begin anew at a takeover.
    since: float = field(default=0, compare=False)
    """When it entered its phase, or was last seen in the provider's queue."""
    needed_at: float = field(default=0, compare=False)
    """When its host last ended a frame or, while it is on its way, when frames last wanted it."""
    is_in_call: bool = field(default=False, compare=False)
    """Whether a command to start or to stop its host is running."""
    queued_for: str | None = field(default=None, compare=False)
    """Why the provider keeps it in a queue."""
    is_trial: bool = field(default=False, compare=False)
    """Whether it was asked for in order to see if a provider that failed works again."""
    is_proven: bool = field(default=True, compare=False)
    """Whether its host has stayed long enough for the provider to have done its part."""
    is_passed_over: bool = field(default=False, compare=False)
    """Whether its host has joined and is empty, while frames that should fit it wait."""
    stop_failures: int = field(default=0, compare=False)
    stop_at: float = field(default=0, compare=False)


class ProviderCall(NamedTuple):
    """An order to start or stop one host, or to check on several."""

    verb: Literal["start", "stop", "check"]
    pool: str
    hosts: dict[str, str]
    """The hosts' names, by their loans' tokens."""
