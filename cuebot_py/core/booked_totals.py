"""What shows hold of each pool, and which hosts hold each limit's seats."""

from collections import Counter, defaultdict

from cuebot_py.core.hosts import Amount
from cuebot_py.core.jobs import Attempt


class BookedTotals:
    def __init__(self) -> None:
        self.of_shows: dict[str, dict[str, Amount]] = defaultdict(lambda: defaultdict(Amount))
        """By show, then by pool."""
        self.seats: dict[str, Counter[str]] = defaultdict(Counter)
        """By limit, the frames on each host."""

    def count(self, attempt: Attempt, sign: int) -> None:
        job, host = attempt.layer.job, attempt.host.name
        job.booked.add(attempt.booking, sign)
        self.of_shows[job.spec.show][attempt.pool].add(attempt.booking, sign)
        for name in attempt.layer.spec.limits:
            self.seats[name][host] += sign
            if not self.seats[name][host]:
                del self.seats[name][host]
