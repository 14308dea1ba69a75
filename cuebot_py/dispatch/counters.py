"""What this dispatcher has done since it started, for its metrics."""

from datetime import datetime

from prometheus_client import CollectorRegistry, Counter, Histogram

from cuebot_py.store.rows import Rows

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Counters:
    """The Prometheus counters and timers of one dispatcher."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.step = self._timer("step", "Applying a batch of events, and placing frames.")
        self.commit = self._timer("commit", "Saving a step.")
        self.takeovers = self._counter("takeovers", "Times that it took the lead and loaded.")
        self.refusals = self._counter(
            "calls_refused", "Calls refused before their message was read.", "cause"
        )
        self._bookings = self._counter("bookings", "Attempts started.")
        self._endings = self._counter("attempts_ended", "Attempts ended.", "outcome")

    def committed(self, rows: Rows, now: datetime) -> None:
        attempts = rows.get("attempts", ())
        outcomes = [row["outcome"] for row in attempts if row["ended_at"]]
        for outcome in set(outcomes):
            self._endings.labels(outcome).inc(outcomes.count(outcome))
        self._bookings.inc(sum(row["started_at"] == now for row in attempts if not row["ended_at"]))

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"cuefarm_{name}", meaning, labels, registry=self.registry)

    def _timer(self, name: str, meaning: str) -> Histogram:
        name = f"cuefarm_{name}_seconds"
        return Histogram(name, meaning, buckets=_SECONDS, registry=self.registry)
