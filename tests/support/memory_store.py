"""Saved rows in dictionaries, for driving the pure engine. It stands in for `Writer`."""

import copy
from concurrent.futures import Future
from dataclasses import replace

from cuebot_py.core.work import at_once
from cuebot_py.engine import Engine, Outside
from cuebot_py.store.lease import NotLeading
from cuebot_py.store.rows import DROPPED_CARDS, RENUMBERINGS
from cuebot_py.store.tables import metadata

KEYS = {name: [c.name for c in table.primary_key] for name, table in metadata.tables.items()}


class MemoryStore:
    def __init__(self):
        self.tables = {name: {} for name in KEYS}
        self.epoch = 0

    def rows(self, table):
        return list(self.tables[table].values())

    def save(self, rows, expired_receipts=()):
        for moves in rows.get(RENUMBERINGS, ()):
            self._renumber(**moves)
        for row in rows.get(DROPPED_CARDS, ()):
            self.tables["cards"].pop((row["uuid"],), None)
        for table, listed in (each for each in rows.items() if each[0] in KEYS):
            keys = [tuple(row[key] for key in KEYS[table]) for row in listed]
            assert len(set(keys)) == len(keys), "PostgreSQL would refuse one row twice in an upsert"
            self.tables[table].update(zip(keys, copy.deepcopy(listed), strict=True))
        for request_id in expired_receipts:
            del self.tables["receipts"][request_id,]

    def _renumber(self, job_id, layer_index, left, frames, positions):
        for position in left:
            self.tables["frames"].pop((job_id, layer_index, position), None)
        moved = dict(zip(frames, positions, strict=True))
        for row in self.rows("attempts"):
            if (row["job_id"], row["layer_index"]) == (job_id, layer_index):
                stays = -1 if row["position"] in left else row["position"]
                row["position"] = moved.get(row["frame"], stays)

    def load_jobs(self, job_ids, with_dependants=()):
        finished = {row["job_id"] for row in self.rows("job_progress") if row["finished_at"]}
        below = self._closure(with_dependants, "on_job", "job_id") & finished
        job_ids = self._closure({*job_ids, *below}, "job_id", "on_job")
        tables = ("job_progress", "layers", "layer_progress", "decisions", "frames", "dependencies")
        saved = {t: [row for row in self.rows(t) if row["job_id"] in job_ids] for t in tables}
        return saved | {"jobs": [row for row in self.rows("jobs") if row["id"] in job_ids]}

    def _closure(self, job_ids, source, target):
        rules = [r for r in self.rows("dependencies") if r["state"] == "active" and r["on_job"]]
        found = set(job_ids)
        while more := {rule[target] for rule in rules if rule[source] in found} - found:
            found |= more
        return found

    def load(self):
        unfinished = {row["job_id"] for row in self.rows("job_progress") if not row["finished_at"]}
        still_open = {row["id"]: row for row in self.rows("attempts") if not row["ended_at"]}
        saved = self.load_jobs(unfinished) | {
            "settings": [row for row in self.rows("settings") if row["settings"] is not None],
            "hosts": self.rows("hosts"),
            "cards": self.rows("cards"),
            "loans": [row for row in self.rows("loans") if not row["stopped_at"]],
            "attempts": [*still_open.values()],
            "claims": [row for row in self.rows("claims") if row["attempt_id"] in still_open],
            "receipts": self.rows("receipts"),
        }
        return (
            saved,
            max((row["sequence"] for row in self.rows("jobs")), default=0),
            len(self.tables["history"]),
        )


class MemoryWriter:
    """Leads and is fenced as `Writer` is. test_writer.py runs the simulation on that too."""

    def __init__(self, store):
        self.store = store
        self.load = store.load

    def lead(self):
        self.epoch = self.store.epoch = self.store.epoch + 1

    def is_leading(self):
        return self.epoch == self.store.epoch

    def save(self, rows, expired_receipts):
        if not self.is_leading():
            raise NotLeading
        self.store.save(rows, expired_receipts)


def run_step(engine, store, events, now, **outside):
    """Not yet saved."""
    return engine.step(events, now, Outside(store.load_jobs, **outside))


class Threads:
    """Stands in for the threads that work off the loop. Each piece runs only when it is told to."""

    def __init__(self):
        self.due = []

    def compute(self, function):
        self.due.append((function, future := Future()))
        return future

    def finish(self, index=0):
        function, future = self.due.pop(index)
        done = at_once(function)
        future.set_exception(e) if (e := done.exception()) else future.set_result(done.result())


def whole(work):
    """The result of work that only pauses."""
    while True:
        try:
            assert next(work) is None
        except StopIteration as end:
            return end.value


def check_loads_back(engine, store):
    loaded = Engine(*store.load()).farm
    kept = [job for id, job in engine.farm.jobs.items() if id in loaded.jobs or not job.finished]
    same = describe(loaded) == describe(engine.farm, kept)
    assert same, "what was saved does not load back as what is in memory"


def describe(farm, jobs=None):
    """Everything that must outlive the dispatcher, read without the code that saves it."""
    jobs = farm.jobs.values() if jobs is None else jobs
    return {
        "sequence": (farm.last_sequence, farm.last_entry),
        "receipts": farm.receipts,
        "loans": farm.loans,
        "settings": (farm.settings, farm.pools, farm.services),
        "cards": {uuid: host.name for uuid, host in farm.card_hosts.items()},
        "hosts": {
            name: (
                *(
                    h.identity,
                    h.boot,
                    h.os,
                    h.capabilities,
                    h.state == "down",
                    h.state == "removed",
                    h.fault,
                    h.reclaims,
                    h.reclaimed_until,
                    h.agent_pool,
                    h.agent_tags,
                    h.locked,
                    h.pool,
                    h.tags,
                    h.log_root,
                    h.drained_for,
                ),
                *(h.millicores, h.memory_mib, h.cards, h.attempt_ids),
            )
            for name, h in farm.hosts.items()
        },
        "jobs": {
            j.id: (
                [(rule.spec, rule.state) for rule in j.rules],
                j.booked,
                j.frames_parked,
                j.counts,
                replace(j.spec, paused=j.paused),
                j.sequence,
                j.killed,
                j.submitted_at,
                j.finished_at,
                (j.expected_at, j.is_late, j.is_stuck),
            )
            for j in jobs
        },
        "layers": {
            (job.id, x.index): (
                x.paused,
                x.parked,
                x.waiting_since,
                x.states,
                x.counts,
                x.tries,
                x.decisions,
                x.first.tolist(),
                [*x.chunks.frames],
                x.lessons,
                (x.range_edits, x.dropped),
            )
            for job in jobs
            for x in job.layers
        },
        "attempts": {
            id: (
                (a.position, a.frame),
                a.host.name,
                a.booking,
                a.pool,
                a.verdict,
                a.recall,
                a.started_at,
                a.log_root,
                a.parking,
            )
            for id, a in farm.attempts.items()
        },
    }
