"""When CUDA MPS caps a frame's share, and the variables that tell it to."""

import math
from collections.abc import Iterable

from cuebot_py.core.hosts import Booking, Host
from cuebot_py.core.jobs import Attempt
from cuefarm.model.records import PoolInfo

_PIPE = "CUDA_MPS_PIPE_DIRECTORY"
_NO_DAEMON = "/nonexistent"


def can_cap(
    host: Host, pool: PoolInfo, booking: Booking, user: str, neighbours: Iterable[Attempt]
) -> bool:
    """Returns whether the host's MPS daemon can cap this booking.

    A daemon serves one user at a time, on all its cards, and makes any other wait.
    """
    mps, claims = host.mps, booking.claims
    if not mps or pool.compute != "fixed-share" or not claims or claims[0].exclusive:
        return False
    if any(host.cards[claim.card_uuid].mig for claim in claims):
        return False  # an instance needs a daemon of its own
    if any(claim.card_uuid in mps.unserved for claim in claims):
        return False
    served = {attempt.layer.job.spec.user for attempt in neighbours if attempt.booking.capped}
    return mps.one_user or (mps.user in (None, user) and served <= {user})


def mps_variables(host: Host, booking: Booking) -> dict[str, str]:
    if not host.mps:
        return {}
    if not booking.capped:
        return {_PIPE: _NO_DAEMON}  # or it would find the daemon, and queue behind another user
    variables = {_PIPE: host.mps.pipe_folder}
    if milli := booking.claims[0].gpu_milli:
        variables["CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"] = str(math.ceil(milli / 10))
    # By UUID, since the daemon and its client may number the cards differently.
    limits = [f"{c.card_uuid}={c.memory_mib}M" for c in booking.claims if c.memory_mib]
    if limits:
        variables["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] = ",".join(limits)
    return variables
