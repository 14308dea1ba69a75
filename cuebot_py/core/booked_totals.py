"""The totals that open attempts have booked, against which caps and limits are checked."""

from collections import Counter, defaultdict

from cuebot_py.core.hosts import Amount
from cuebot_py.core.jobs import Attempt


class BookedTotals:
    """What each show has booked in each pool, and which hosts use each limit's seats."""

    def __init__(self) -> None:
        self.of_shows: dict[str, dict[str, Amount]] = defaultdict(lambda: defaultdict(Amount))
        """By show, then by pool."""
        self.seats: dict[str, Counter[str]] = defaultdict(Counter)
        """By limit, the frames on each host."""

    def count(self, attempt: Attempt, sign: int) -> None:
        """Adds an attempt's booking to the totals, its job's too. With a sign of -1, removes it."""
        job, host = attempt.layer.job, attempt.host.name
        job.booked.add(attempt.booking, sign)
        self.of_shows[job.spec.show][attempt.pool].add(attempt.booking, sign)
        for name in attempt.layer.spec.limits:
            self.seats[name][host] += sign
            if not self.seats[name][host]:
                del self.seats[name][host]
