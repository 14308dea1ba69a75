"""A simulated host: its real processes, a keeper that does as it is told, and the real ledger."""

import random
from collections import deque
from dataclasses import dataclass, field, replace

from cuefarm.model.agent_messages import Launch, MoveMade, Outcome, Report, Result, Shortage, Usage
from cuefarm.model.capabilities import GPU_PARKING, OWNER_PARKING, PROVIDED
from rqd_py.ledger import Ledger


@dataclass
class Process:
    launch: Launch
    doom: Outcome | None = None
    """How it will end, once something has set about ending it."""
    wanted_move: int = 0
    made: MoveMade | None = None

    @property
    def is_parked(self):
        return bool(self.made) and self.made.number % 2 == 1

    @property
    def must_move(self):
        return not self.doom and self.wanted_move > (self.made.number if self.made else 0)


@dataclass(eq=False)
class Stream:
    """In order, but either end may go without the other noticing for a while."""

    id: int
    reports: deque = field(default_factory=deque)
    orders: deque = field(default_factory=deque)
    agent_listens: bool = True
    dispatcher_listens: bool = True


class Machine:
    def __init__(self, name, inventory, witness):
        self.name = name
        self.hardware = self.inventory = inventory
        self.boots = 0
        self.processes = {}
        self.spool = {}
        self.slots = {}
        """The launches of the ended attempts whose slots are open, by attempt id."""
        self.closing = set()
        """Those of them that were told to stop."""
        self.ledger = None
        self.stream = None
        self.readings = None
        self.to_keeper = deque()
        self.from_keeper = deque()
        self._witness = witness

    def start_agent(self):
        self.ledger = Ledger(self.processes, self.spool.values())
        for process in self.processes.values():
            if process.made:
                self.ledger.note_move(process.made)

    def kill_agent(self):
        self.hang_up()
        self.ledger = None
        self.to_keeper.clear()
        self.from_keeper.clear()

    def kill_keeper(self):
        self.kill_agent()
        for attempt_id in [*self.slots]:
            self.close_slot(attempt_id)
        for process in self.processes.values():
            process.doom = Outcome.LOST

    def reboot(self, rng):
        self.kill_keeper()
        self.boots += 1
        while self.processes:
            self.end_process(next(iter(self.processes)), Outcome.LOST)
        self.change_offer(rng)

    def change_offer(self, rng):
        """Some of the hardware, with the cards in a new order."""
        cards = [card for card in self.hardware.cards if rng.random() < 0.8]
        rng.shuffle(cards)
        self.inventory = replace(
            self.hardware,
            millicores=rng.choice([1000, self.hardware.millicores]),
            cards=tuple(
                replace(
                    card,
                    index=index,
                    distances=card.distances
                    and tuple(card.distances[other.index] for other in cards),
                )
                for index, card in enumerate(cards)
            ),
        )
        self.report(Report(inventory=self.inventory))

    def break_card(self, rng, fault):
        if self.inventory.cards:
            uuid = rng.choice(self.inventory.cards).uuid
            self._witness.broken_cards.add(uuid)
            self.inventory = replace(self.inventory, faults=self.inventory.faults | {uuid: fault})
            self.report(Report(inventory=self.inventory))

    def evict(self, rng):
        shared = [p for p in self.processes.values() if p.launch.env["CUE_GPU_SHARE"] == "0.3"]
        if shared := [process for process in shared if not process.is_parked]:
            process = rng.choice(shared)
            process.doom = process.doom or Outcome.EVICTED

    def read(self, readings):
        self.readings = readings
        self.report(Report(readings=readings))

    def dial(self, stream_id):
        self.hang_up()
        self.stream = Stream(stream_id)
        can = *PROVIDED, GPU_PARKING, *([OWNER_PARKING] if self.name != "cpu" else [])
        greeting = self.ledger.greeting(self.name, self.name, str(self.boots), self.inventory, can)
        hello = replace(greeting.hello, made_at=stream_id)
        self.report(replace(greeting, hello=hello, readings=self.readings))
        return self.stream

    def hang_up(self):
        if self.stream:
            self.stream.agent_listens = False
            self.stream = None

    def report(self, report):
        if self.stream:
            self.stream.reports.append(report)

    def take_orders(self, orders):
        self.to_keeper.append(self.ledger.accept(orders))

    def keeper_obeys(self):
        orders = self.to_keeper.popleft()
        # A launch waits for the slots that are freed with it, so these are gone when it starts.
        freed = [self.slots.pop(id) for id in orders.acknowledged if id in self.slots]
        idle = [each for each in freed if each.attempt_id not in self.closing]
        self.closing &= self.slots.keys()
        for launch in orders.launches:
            if last := next((each for each in idle if each.slot == launch.slot), None):
                idle.remove(last)
                self._witness.following(last, launch)
            self._witness.starting(self, launch)
            self.processes[launch.attempt_id] = Process(launch)
        for attempt_id in orders.stops:
            if process := self.processes.get(attempt_id):
                self._witness.stopping(attempt_id)
                process.doom = process.doom or Outcome.STOPPED
            elif attempt_id in self.slots:
                self.closing.add(attempt_id)
        for move in orders.moves:
            if process := self.processes.get(move.attempt_id):
                process.wanted_move = max(process.wanted_move, move.number)
        for attempt_id in orders.acknowledged:
            self._witness.forgetting(attempt_id)
            self.spool.pop(attempt_id, None)  # a slot's last result may be acknowledged twice

    def close_slot(self, attempt_id):
        del self.slots[attempt_id]
        self.closing.discard(attempt_id)
        self.spool[attempt_id] = replace(self.spool[attempt_id], slot_open=False)
        if self.ledger:
            self.from_keeper.append(self.spool[attempt_id])

    def make_move(self, process, rng, may_fail):
        attempt_id, number = process.launch.attempt_id, process.wanted_move
        if may_fail and rng.random() < 0.1:
            process.doom = Outcome.RECALLED
            return
        self._witness.moving(self, process.launch, number)
        on_cards = rng.choice([0, 300, 300, 2000]) if process.launch.claims else 0
        process.made = MoveMade(attempt_id, number, rng.choice([100, 100, 1000]), on_cards)
        if self.ledger:
            self.from_keeper.append(process.made)

    def end_process(self, attempt_id, outcome):
        process = self.processes.pop(attempt_id)
        outcome = process.doom or outcome
        if process.launch.slot and outcome is Outcome.SUCCEEDED:
            self.slots[attempt_id] = process.launch
        self._witness.outcomes[attempt_id] = outcome
        shortage = Shortage(9000) if outcome is Outcome.EVICTED else None
        its_own = random.Random(attempt_id)
        usage = Usage(
            run_seconds=its_own.choice([10, 10, 12, 60]),
            gpu_seconds=its_own.choice([None, 1, 2, 2, 9]),
            max_gpu_memory_mib=its_own.choice([1000, 1000, 3000, 9000]),
        )
        if is_short := outcome is Outcome.FAILED and its_own.random() < 0.4:
            self._witness.out_of_gpu_memory.add(attempt_id)
        self.spool[attempt_id] = Result(
            attempt_id,
            outcome,
            usage=usage,
            shortage=shortage,
            out_of_gpu_memory=is_short,
            unparkable=its_own.random() < 0.3,
            slot_open=attempt_id in self.slots,
        )
        if self.ledger:
            self.from_keeper.append(self.spool[attempt_id])

    def agent_hears_keeper(self):
        news = self.from_keeper.popleft()
        if isinstance(news, Result):
            self.ledger.record(news)
            self.report(Report(results=[news]))
        elif self.ledger.note_move(news):
            self.report(Report(moves=[news]))
