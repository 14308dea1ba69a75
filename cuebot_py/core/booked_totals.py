"""The totals that open attempts have booked, against which caps and limits are checked."""

from collections import Counter, defaultdict
from typing import TypeVar

from cuebot_py.core.hosts import Amount, Host
from cuebot_py.core.jobs import Attempt, Job

_K = TypeVar("_K")


class BookedTotals:
    """What each show has booked in each pool, and which hosts use each limit's seats."""

    def __init__(self) -> None:
        self.of_shows: dict[str, dict[str, Amount]] = defaultdict(lambda: defaultdict(Amount))
        """By show, then by pool."""
        self.seats: dict[str, Counter[str]] = defaultdict(Counter)
        """By limit, the frames on each host."""
        self.returning: dict[Host, dict[Attempt, None]] = {}
        """The parked attempts that wait for room, and not for a wrangler."""
        self.kept_for_jobs: dict[Job, Amount] = {}
        self.kept_for_shows: dict[str, dict[str, Amount]] = {}
        """What those will book again, for which room is kept under caps and ceilings."""
        self.kept_by_hand_mib = Counter[Host]()
        """The memory of the other parked attempts."""

    def count(self, attempt: Attempt, sign: int) -> None:
        """Adds an attempt's booking to the totals, its job's too. With a sign of -1, removes it."""
        job, host, booking = attempt.layer.job, attempt.host.name, attempt.booked_now
        job.booked.add(booking, sign)
        self.of_shows[job.spec.show][attempt.pool].add(booking, sign)
        for name in attempt.layer.spec.limits:
            self.seats[name][host] += sign
            if not self.seats[name][host]:
                del self.seats[name][host]
        if attempt.parking.is_parked:
            job.frames_parked += sign
            if not attempt.parking.by_hand:
                self._count_returning(attempt, sign)
            else:
                self.kept_by_hand_mib[attempt.host] += sign * booking.memory_mib
                if not self.kept_by_hand_mib[attempt.host]:
                    del self.kept_by_hand_mib[attempt.host]

    def kept_from(self, job: Job) -> dict[str, Amount]:
        """Returns, by pool, the room under its show's ceilings that a job leaves to parked frames.

        A rush job goes before those, unless it has parked frames of its own.
        """
        goes_first = job.spec.rush and job not in self.kept_for_jobs
        return {} if goes_first else self.kept_for_shows.get(job.spec.show, {})

    def _count_returning(self, attempt: Attempt, sign: int) -> None:
        job, on_host = attempt.layer.job, self.returning.setdefault(attempt.host, {})
        if sign > 0:
            on_host[attempt] = None
        else:
            del on_host[attempt]
        if not on_host:
            del self.returning[attempt.host]
        _add(self.kept_for_jobs, job, attempt, sign)
        _add(self.kept_for_shows.setdefault(job.spec.show, {}), attempt.pool, attempt, sign)


def _add(sums: dict[_K, Amount], key: _K, attempt: Attempt, sign: int) -> None:
    """Adds to one of the sums, of which those that are zero are left out."""
    sums.setdefault(key, Amount()).add(attempt.booking, sign)
    if sums[key] == Amount():
        del sums[key]
