"""When a frame's share is capped, and the variables that tell CUDA MPS of its caps."""

import math
from collections.abc import Iterable

from cuebot_py.core.hosts import Booking, Host
from cuebot_py.core.jobs import Attempt
from cuefarm.model.agent_messages import MPS_MEMORY_VARIABLE, MPS_THREADS_VARIABLE
from cuefarm.model.records.settings import PoolInfo

_PIPE = "CUDA_MPS_PIPE_DIRECTORY"
_NO_DAEMON = "/nonexistent"


def can_cap(
    host: Host, pool: PoolInfo, booking: Booking, user: str, neighbours: Iterable[Attempt]
) -> bool:
    """Returns whether the host's agent, or else the site's MPS daemon, can cap this booking.

    The site's daemon serves one user at a time, on all its cards, and makes any other wait.
    """
    mps, claims = host.mps, booking.claims
    if not (mps or host.cap_method) or all(claim.exclusive for claim in claims):
        return False
    if any(host.cards[claim.card_uuid].mig for claim in claims):
        return False  # an instance needs a daemon of its own, and has no limit for cgroups
    if host.cap_method:
        return True
    if not mps or pool.compute != "fixed-share":
        return False
    if any(claim.card_uuid in mps.unserved for claim in claims):
        return False
    served = {attempt.layer.job.spec.user for attempt in neighbours if attempt.booking.capped}
    return mps.one_user or (mps.user in (None, user) and served <= {user})


def cap_method_of(host: Host) -> str | None:
    """Returns what caps the shares that are capped on this host, if anything does."""
    return host.cap_method or ("site-mps" if host.mps else None)


def mps_variables(attempt: Attempt, pool: PoolInfo) -> dict[str, str]:
    """Returns a frame's variables for MPS. An agent that starts a daemon for it adds the folder."""
    host, booking = attempt.host, attempt.booking
    variables = {}
    if host.mps:
        # Any other frame would find the site's daemon, and queue behind another user.
        is_client = booking.capped and not host.cap_method
        variables[_PIPE] = host.mps.pipe_folder if is_client else _NO_DAEMON
    if not (booking.capped and cap_method_of(host)):
        return variables
    # Only a stated share is held to its threads. A measured one gains by its neighbours' idle time.
    is_stated = (attempt.layer.spec.gpu_milli or 0) > 0 and pool.compute == "fixed-share"
    if is_stated and (milli := booking.claims[0].gpu_milli):
        variables[MPS_THREADS_VARIABLE] = str(math.ceil(milli / 10))
    # By UUID, since the daemon and its client may number the cards differently.
    limits = [f"{c.card_uuid}={c.memory_mib}M" for c in booking.claims if c.memory_mib]
    if limits:
        variables[MPS_MEMORY_VARIABLE] = ",".join(limits)
    return variables
