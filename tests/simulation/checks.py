"""The promises, held against the simulated processes and the saved rows, not the engine's view."""

import itertools
import re
from collections import Counter

from cuebot_py.core import events
from cuebot_py.core.attempts import Phase, phase_of
from cuebot_py.scheduling.explanation import NO_REASON, explain
from cuefarm.model.agent_messages import Outcome
from cuefarm.model.needs import AUTO_SHARE
from tests.simulation.starts import check_going_on, check_preemptions, check_starts
from tests.support.memory_store import check_loads_back, whole

_KNOWN_ENDS = set(Outcome) - {Outcome.LOST}


def cards_of(launch):
    return set(filter(None, launch.env["CUDA_VISIBLE_DEVICES"].split(",")))


def order_of(attempt):
    """Its id, its number of moves, and why it was last told to stop or to park, if it was."""
    parking = attempt["parking"] or {"moves": 0}
    parks = parking["reason"] if parking["moves"] % 2 else ""
    return attempt["id"], parking["moves"], attempt["recall"] or parks


class Witness:
    def __init__(self, store, thoroughness):
        self.store = store
        self._due = itertools.cycle([True] + [False] * (thoroughness - 1))
        self.machines = []
        self.outcomes = {}
        self.out_of_gpu_memory = set()
        self.started = set()
        self.warm_starts = 0
        self.moves = Counter()
        """How often frames have been parked (1), and have gone on (0)."""
        self.requested = {}
        """By job name, the layers as the artist asked for them."""
        self.acknowledged_jobs = {}
        self.wrangled_jobs = set()
        self.broken_cards = set()
        self.redone = False
        self._orders = set()
        self._seen_attempts = set()
        self._seen_moves = {}

    def starting(self, machine, launch):
        attempt = self._attempt(launch.attempt_id)
        assert attempt, "an attempt started before it was stored"
        assert launch.attempt_id not in self.started, "an attempt started twice"
        self.started.add(launch.attempt_id)
        self._check_room(machine, launch)

    def following(self, last, launch):
        assert self._layer(last) is self._layer(launch), "a slot went to another layer"
        assert last.claims.keys() == launch.claims.keys(), "a slot changed its cards"
        self.warm_starts += 1

    def moving(self, machine, launch, number):
        stored = self._attempt(launch.attempt_id)["parking"]
        assert number <= (stored["moves"] if stored else 0), "a frame moved before that was stored"
        assert not self._layer(launch).never_park, "a frame was parked against its layer's wish"
        self.moves[number % 2] += 1
        if number % 2 == 0:
            self._check_room(machine, launch)

    def _cores(self, launch, hardware):
        needs, stored = self._layer(launch), self._attempt(launch.attempt_id)
        if needs.whole_host:  # once parked, it has only the cores that were offered at its start
            return stored["millicores"] if stored["parking"] else hardware.millicores
        return needs.millicores or 1000

    def _check_room(self, machine, launch):
        if self._given_up(launch.attempt_id):
            return  # the order was under way when its host was cut off
        others = [each for each in machine.processes.values() if each.launch is not launch]
        neighbours = [each.launch for each in others if not each.is_parked]
        neighbours += machine.slots.values()
        parked = [each for each in others if each.is_parked]
        hardware = machine.hardware
        for card in hardware.cards:
            self._check_tenants(
                card, [e for e in [launch, *neighbours] if card.uuid in cards_of(e)]
            )
        needs = [self._layer(each) for each in [launch, *neighbours]]
        cores = [self._cores(each, hardware) for each in [launch, *neighbours]]
        assert len(cores) == 1 or sum(cores) <= hardware.millicores, "cores are overbooked"
        memory = sum(
            n.memory_mib or 256 for n in [*needs, *(self._layer(x.launch) for x in parked)]
        )
        kept = [x for x in parked if self._attempt(x.launch.attempt_id)["parked_at"]]
        memory += sum(each.made.gpu_memory_mib for each in kept)
        assert memory <= hardware.memory_mib, "memory is overbooked"
        cards = [card for card in hardware.cards if card.uuid in cards_of(launch)]
        assert len(cards) == needs[0].cards, "a frame got the wrong number of cards"
        assert all(card.memory_mib >= (needs[0].gpu_memory_mib or 0) for card in cards)
        if needs[0].gpu_link:
            assert cards[0].distances[cards[1].index] == 0, "a frame's cards lack their link"

    def _check_tenants(self, card, launches):
        needs = [self._layer(launch) for launch in launches]
        if len(needs) > 1:
            assert all(n.gpu_milli is not None for n in needs), "two processes are on one card"
            assert sum(n.gpu_milli for n in needs) <= 1000, "a card's compute is overbooked"
            memory = [
                max(n.gpu_memory_mib or 0, e.claims[card.uuid])
                for n, e in zip(needs, launches, strict=True)
            ]
            assert sum(memory) <= card.memory_mib, "a card's memory is overbooked"

    def stopping(self, attempt_id):
        attempt = self._attempt(attempt_id)
        claims = self.store.tables["claims"]
        broken = any((attempt_id, uuid) in claims for uuid in self.broken_cards)
        taken_back = re.search(
            "preempted|taken back|drained|wrangler parked", attempt["recall"] or ""
        )
        wanted = self._is_wrangled(attempt["job_id"]) or broken or taken_back
        assert wanted or self._given_up(attempt_id), "a frame was stopped for no reason"

    def forgetting(self, attempt_id):
        assert self._attempt(attempt_id)["ended_at"], "a result was dropped before it was stored"

    def answered(self, command, answer):
        if isinstance(command, events.SubmitJob):
            self.acknowledged_jobs[command.spec.name] = answer.receipt.job_id
        elif isinstance(command, events.LockHost) and not isinstance(answer, Exception):
            assert (command.request_id,) in self.store.tables["receipts"], (
                "answered before it was stored"
            )

    def check_saved(self):
        names = Counter(row["name"] for row in self.store.rows("jobs"))
        assert set(names.values()) <= {1}, "a job was stored twice"
        for job_id in self.acknowledged_jobs.values():
            assert (job_id,) in self.store.tables["jobs"], "an acknowledged job is gone"
        self._check_books()
        fresh = [r for r in self.store.rows("attempts") if r["id"] not in self._seen_attempts]
        check_starts(self.store, fresh)
        self._check_parking()
        taken = {order_of(row): row for row in self.store.rows("attempts")}
        check_preemptions(self.store, {k: taken[k] for k in taken.keys() - self._orders})
        self._orders = set(taken)
        self._check_closed_cards()
        self._check_attempts()

    def check_memory(self, engine):
        if next(self._due):
            check_loads_back(engine, self.store)
            self._check_reasons(engine)

    def _check_reasons(self, engine):
        for job in engine.farm.jobs.values():
            explained = Counter()
            for wait in whole(explain(engine.farm, engine.scheduler, job)):
                explained[wait.layer] += wait.frames * (
                    wait.reason != NO_REASON and "its turn, which" not in wait.reason
                )
            for layer in job.layers:
                states = [layer.state(n).stored for n in range(len(layer.states))]
                idle = states.count("waiting") + states.count("held")
                running = layer.running.values()
                idle += sum(phase_of(each) is Phase.PARKED for each in running)
                if engine.farm.mass_silence:
                    idle += sum(each.host.state == "silent" for each in layer.running.values())
                assert explained[layer.spec.name] == idle, "a frame waits with no reason"

    def check_at_rest(self):
        assert all(row["finished_at"] for row in self.store.rows("job_progress")), "a job is stuck"
        assert all(row["ended_at"] for row in self.store.rows("attempts")), "an attempt is open"
        assert set(self.acknowledged_jobs) == set(self.requested), "a submission was lost"
        for machine in self.machines:
            held = machine.processes, machine.spool, machine.ledger.running, machine.ledger.results
            assert not machine.slots, "a slot was left open"
            assert not any(held), "a host never let go of an attempt"

    def _check_books(self):
        booked = Counter()
        for row in self.store.rows("attempts"):
            if not row["ended_at"]:
                is_away = row["parked_at"] or (row["parking"] and row["parking"]["is_moving"])
                booked[row["host"], "millicores"] += 0 if row["parked_at"] else row["millicores"]
                booked[row["host"], "memory_mib"] += (row["parking"] if is_away else row)[
                    "memory_mib"
                ]
        for row in self.store.rows("claims"):
            for stock in () if row["released"] else ("gpu_milli", "memory_mib"):
                booked[row["card_uuid"], stock] += row[stock]
        for table, key, share in (("hosts", "name", "millicores"), ("cards", "uuid", "gpu_milli")):
            for row in self.store.rows(table):
                for stock in (share, "memory_mib"):
                    assert row[f"{stock}_booked"] == booked[row[key], stock], "the books leak"
                    assert row[f"{stock}_booked"] <= row[f"{stock}_total"], "overbooked"

    def _check_parking(self):
        processes = {id: p for machine in self.machines for id, p in machine.processes.items()}
        moves = {}
        for row in self.store.rows("attempts"):
            if row["parked_at"] and (process := processes.get(row["id"])):
                assert process.is_parked, "a frame's room was freed while it ran"
                own = self._layer(process.launch).memory_mib or 256
                kept = row["parking"]["memory_mib"]
                assert kept >= own + process.made.gpu_memory_mib, "parked memory is not booked"
            moves[row["id"]] = number = row["parking"]["moves"] if row["parking"] else 0
            if number % 2 == 0 and number > self._seen_moves.get(row["id"], 0):
                check_going_on(self.store, row)
        self._seen_moves = moves

    def _check_closed_cards(self):
        cards = {row["uuid"]: row for row in self.store.rows("cards")}
        for claim in self.store.rows("claims"):
            if not claim["released"]:
                card, attempt = cards[claim["card_uuid"]], self._attempt(claim["attempt_id"])
                assert attempt["recall"] or not card["fault"], "a frame stays on a bad card"
                is_new = attempt["id"] not in self._seen_attempts
                assert not (is_new and card["locked"]), "a locked card was booked"
        self._seen_attempts = {row["id"] for row in self.store.rows("attempts")}

    def _check_attempts(self):
        alive = {id for machine in self.machines for id in machine.processes}
        by_frame = {}
        for row in self.store.rows("attempts"):
            frame = row["job_id"], row["layer_index"], row["position"]
            by_frame.setdefault(frame, []).append(row)
            if row["ended_at"] and not self._given_up(row["id"]):
                assert row["id"] not in alive, "resources came back while a process held them"
                real = self.outcomes.get(row["id"], Outcome.LOST)
                excused = row["recall"] or row["reason"] == "its host was quarantined"
                excused = excused and real is not Outcome.SUCCEEDED
                allowed = ("lost", "recalled") if excused else self._outcomes_for(row, real)
                assert row["outcome"] in allowed, "a result was made up"
        for frame, attempts in by_frame.items():
            *earlier, last = attempts
            state = self.store.tables["frames"][frame]["state"]
            assert all(row["ended_at"] for row in earlier), "a frame has two current attempts"
            assert (state == "running") == (not last["ended_at"]) or state == "held"
            if not self._is_wrangled(frame[0]):
                succeeded = self.outcomes.get(last["id"]) is Outcome.SUCCEEDED
                assert succeeded or state != "succeeded", "a false success"
                self._check_retries(frame, state, [row["outcome"] for row in attempts])
                if self.store.tables["layers"][frame[:2]]["hold_if_lost"]:
                    self._check_held(earlier)

    def _outcomes_for(self, attempt, real):
        """A frame that outgrew a share that the farm chose or capped must spend no retry."""
        claims = [row for row in self.store.rows("claims") if row["attempt_id"] == attempt["id"]]
        if attempt["id"] not in self.out_of_gpu_memory or not claims:
            return (real,)
        stated = self.store.tables["layers"][attempt["job_id"], attempt["layer_index"]]["gpu_milli"]
        if not claims[0]["exclusive"] and (attempt["capped"] or stated == AUTO_SHARE):
            return ("evicted",)
        return ("failed",) if stated is None else ("failed", "evicted")

    def _check_held(self, repeated):
        for row in repeated:
            known = row["id"] not in self.started or self.outcomes.get(row["id"]) in _KNOWN_ENDS
            assert (known, self._given_up(row["id"])) == (True, False), "a held frame ran twice"

    def _check_retries(self, frame, state, outcomes):
        retries = self.store.tables["layers"][frame[:2]]["retries"]
        assert "succeeded" not in outcomes[:-1], "a frame ran again after it had succeeded"
        if outcomes.count("lost") + outcomes.count("evicted") < 10:
            spent = outcomes.count("failed") > retries
            refunds = self.store.tables["frames"][frame]["failures"] < outcomes.count("failed")
            refunds &= sum(row["outcome"] == "failed" for row in self.store.rows("attempts")) >= 5
            assert (state == "dead") == spent or (spent and refunds), "retries miscounted"

    def _is_wrangled(self, job_id):
        awaits = any(r["job_id"] == job_id and r["on_job"] for r in self.store.rows("dependencies"))
        return job_id in self.wrangled_jobs or (self.redone and awaits)

    def _attempt(self, attempt_id):
        return self.store.tables["attempts"].get((attempt_id,))

    def _given_up(self, attempt_id):
        return bool(re.search("silent|given up", self._attempt(attempt_id)["reason"] or ""))

    def _layer(self, launch):
        return self.requested[launch.env["CUE_JOB"]][launch.env["CUE_LAYER"]]
