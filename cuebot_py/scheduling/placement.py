"""Of the hosts and cards that fit, the ones that leave the farm most usable."""

from collections.abc import Iterable

from cuebot_py.core.hosts import Booking, Claim, Host
from cuebot_py.scheduling.fit import Shape, free_cards, misfit, present_cards
from cuefarm.units import MILLI


def best_host(shape: Shape, hosts: Iterable[Host]) -> Host | None:
    fitting = (host for host in hosts if misfit(shape, host) is None)
    return min(fitting, key=lambda host: _waste(shape, host), default=None)


def booking_on(shape: Shape, host: Host) -> Booking:
    claims = tuple(sorted(_claims(shape, host), key=lambda claim: claim.card_index))
    if shape.whole_host:
        return Booking(host.millicores.offered, host.memory_mib.offered, claims)
    return Booking(shape.millicores, shape.memory_mib, claims)


def _claims(shape: Shape, host: Host) -> list[Claim]:
    """The smallest cards that will do, which keeps the large ones for frames that need them."""
    if not shape.gpus:
        return []
    cards = sorted(free_cards(shape, host), key=lambda card: (card.memory_mib.offered, card.index))
    return [Claim(c.uuid, c.index, MILLI, c.memory_mib.offered) for c in cards[: shape.gpus]]


def _waste(shape: Shape, host: Host) -> tuple[int, int, int, str]:
    """Fullest first, so that whole hosts stay free, and CPU frames keep off idle cards' cores."""
    card_memory = sum(claim.memory_mib for claim in _claims(shape, host))
    idle_cards = sum(not card.gpu_milli.booked for card in present_cards(host))
    return card_memory, idle_cards, host.millicores.free, host.name
