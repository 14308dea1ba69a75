"""A farm in which anything may happen next, chosen by a seed. The engine and ledger are real.

A dispatcher that is frozen keeps its memory, its queue and its agents while another takes the lead.
"""

import itertools
import random
from dataclasses import dataclass, field, replace
from datetime import timedelta

import cuefarm
from cuebot_py.core import events
from cuebot_py.core.presence import REFUSAL_SECONDS
from cuebot_py.engine import Engine
from cuebot_py.store.lease import NotLeading
from cuefarm.model.agent_messages import CardReading, Mps, Outcome, Readings, Report
from cuefarm.model.settings import POLICIES
from cuefarm.model.spec import DependencySpec
from cuefarm.values.ranges import FrameRange
from tests.simulation.checks import Witness
from tests.simulation.machine import Machine
from tests.support.memory_store import MemoryStore, MemoryWriter, Threads, run_step
from tests.support.rig import START, inventory, new_job_id, submission

HOSTS = {
    "big": {
        "cores": 6,
        "memory_gib": 16,
        "cards": [("small", 8), 24, 24, ("large", 48)],
        "mps": Mps("/pipes", None, one_user=True),
        "tags": ["maya"],
        "distance": lambda a, b: 0 if a // 2 == b // 2 else 2,
    },
    "small": {"cores": 2, "memory_gib": 4, "cards": [16], "pool": "desks"},
    "cpu": {"cores": 3, "memory_gib": 8, "tags": ["maya"]},
}
NEEDS = [
    {},
    {"cores": 0.5, "memory": "3G"},
    {"cores": 2, "tags": "maya"},
    {"cores": "all"},
    {"gpus": 1},
    {"gpu_memory": "20G"},
    {"gpus": 3, "cores": 2},
    {"gpus": 2, "gpu_link": "nvlink"},
    {"gpus": 0.3, "cores": 0.5},
    {"gpus": 2, "gpu_share": 0.5, "gpu_memory": "5G"},
    {"gpu_share": "memory", "gpu_memory": "10G", "cores": 0.5},
    {"gpus": 0.75},
    {"gpu_share": "auto", "cores": 0.5},
    {"gpu_share": "auto", "cores": 0.5, "gpu_memory": "5G"},
    {"gpus": 2, "gpu_share": "auto"},
    {"on_lost": "hold"},
    {"on_lost": "hold", "gpus": 1},
    {"gpus": 1, "parkable": False},
    {"limits": "frames"},
    {"limits": ["hosts", "frames"], "cores": 0.5},
]
SETTINGS = [
    *({"policy": policy} for policy in POLICIES),
    *({"slices": count} for count in ("2", "3", "none")),
    *({"max_tenants": count} for count in ("2", "none")),
    *({"preempt": answer} for answer in ("yes", "park", "park", "no")),
]
SHARES = ["default/gpus", "default/cores", "desks/gpus", "default/max_cores", "default/max_gpus"]
MOST_JOBS = 10


@dataclass(eq=False)
class Dispatcher:
    engine: Engine
    writer: MemoryWriter
    queue: list
    streams: list = field(default_factory=list)
    frozen: bool = False
    threads: Threads = field(default_factory=Threads)


class World:
    chance_of_an_end = 0.3
    """It is less than 1 so that frames live through faults."""

    def __init__(self, seed, make_writer=MemoryWriter, thoroughness=1):
        """The slowest checks follow only one step in `thoroughness`."""
        self.rng = random.Random(seed)
        self.store = MemoryStore()
        self.make_writer = make_writer
        self.witness = Witness(self.store, thoroughness)
        self.machines = [Machine(n, inventory(n, **HOSTS[n]), self.witness) for n in HOSTS]
        self.witness.machines = self.machines
        self.now = START
        self.leader = None
        self.deposed = []
        self.unanswered = []
        self.faulty = True
        self._numbers = itertools.count(1)
        for machine in self.machines:
            self._read_cards(machine, unbooked_mib=0)
        self._configure("limit", "frames", seats="2")
        self._configure("limit", "hosts", seats="1", per="host")
        self._configure("pool", "default", preempt=self.rng.choice(["yes", "park", "park", "no"]))
        self._configure("farm", "farm", reserve_after="50s")

    def run(self, turns):
        # Each seed leaves some faults out, so that the others get to act in peace.
        faults = [fault for fault in self._faults() if self.rng.random() < 0.6]
        for _ in range(turns):
            chance = self.rng.random()
            if chance > 0.98:
                self._thaw()
                self._pass_time(30)
            elif chance < 0.04 and faults:
                self.rng.choice(faults)(self.rng.choice(self.machines))
            elif chance < 0.08 or not (moves := self._moves()):
                self.rng.choice(self._commands())()
            else:
                self.rng.choice(moves)()
        self._heal()
        self.witness.check_at_rest()

    def commit(self, writer, step):
        """True if the dispatcher learns that it committed."""
        chance = self.rng.random() if self.faulty else 1
        try:
            if chance > 0.015:
                writer.save(step.rows, step.expired_receipts)
        except NotLeading:
            return False
        return chance > 0.03

    def _heal(self):
        self.faulty = False
        self._thaw()
        self._settle()
        for machine in self.machines:
            machine.inventory = machine.hardware
            machine.report(Report(inventory=machine.inventory))
            self._read_cards(machine, unbooked_mib=0)
            self._send(events.LockHost(self._request_id(), machine.name, False))
        for job_id in self.witness.acknowledged_jobs.values():
            self._send(events.PauseJob(self._request_id(), job_id, None, False))
            self._send(events.UnparkFrames(self._request_id(), job_id))
        self._settle()
        for card in self.store.rows("cards"):
            self._send(events.LockGpu(self._request_id(), card["uuid"], False))
            self._send(events.ClearGpu(self._request_id(), card["uuid"]))
        for show in "ab":
            self._configure("show", show, **dict.fromkeys(SHARES, "none"))
        for machine in self.machines:
            self._send(events.ReclaimHost(self._request_id(), machine.name, False))
        self._pass_time(REFUSAL_SECONDS)
        # Failures go on, so hosts are quarantined and awaited jobs fail while it heals.
        for _ in range(30):
            self._settle()
            unfinished = [r for r in self.store.rows("job_progress") if not r["finished_at"]]
            for row in self.store.rows("hosts"):
                if row["fault"]:
                    self._send(events.ClearHost(self._request_id(), row["name"]))
            for row in self.store.rows("frames"):
                if row["state"] == "held":
                    self.witness.wrangled_jobs.add(row["job_id"])
                    self._send(events.RetryFrames(self._request_id(), *self._place_of(row)))
            for rule in self.store.rows("dependencies") if unfinished else ():
                awaited = self.store.tables["job_progress"].get((rule["on_job"],))
                if (
                    awaited
                    and rule["state"] == "active"
                    and awaited["state"] in ("failed", "killed")
                ):
                    self._send(
                        events.ReleaseDependency(
                            self._request_id(), rule["job_id"], rule["number"], False
                        )
                    )
            if not self.unanswered:
                return

    def _place_of(self, frame):
        layer = self.store.tables["layers"][frame["job_id"], frame["layer_index"]]
        number = 1 + frame["position"] * layer["chunk"]
        return frame["job_id"], layer["name"], FrameRange.of([number])

    def _settle(self):
        for _ in range(50_000):
            if not (moves := self._moves()):
                return
            self.rng.choice(moves)()
        raise AssertionError("the farm never comes to rest")

    def _moves(self):
        """What can happen next without anything going wrong."""
        moves = [] if self.leader else [self._start_dispatcher]
        for each in filter(None, [self.leader, *self.deposed]):
            if each.queue and not each.frozen:
                moves.append(lambda each=each: self._step(each))
            for stream in () if each.frozen else each.streams:
                if stream.reports or not stream.agent_listens:
                    moves.append(lambda each=each, stream=stream: self._hear(each, stream))
        for machine in self.machines:
            moves += self._moves_of(machine)
        return moves

    def _moves_of(self, machine):
        stream = machine.stream
        can_end = [id for id, each in machine.processes.items() if each.doom or not each.is_parked]
        moving = [each for each in machine.processes.values() if each.must_move]
        possible = [
            (not machine.ledger, machine.start_agent),
            (machine.ledger and not stream and self.leader, lambda: self._dial(machine)),
            (stream and stream.orders, lambda: self._deliver_orders(machine)),
            (stream and not stream.dispatcher_listens, machine.hang_up),
            (self._has_news_of_a_leader(machine), machine.hang_up),
            (machine.to_keeper, machine.keeper_obeys),
            (machine.from_keeper, machine.agent_hears_keeper),
            (machine.closing, lambda: machine.close_slot(min(machine.closing))),
            (can_end, lambda: self._end_process(machine, self.rng.choice(can_end))),
            (moving, lambda: machine.make_move(self.rng.choice(moving), self.rng, self.faulty)),
        ]
        return [move for condition, move in possible if condition]

    def _has_news_of_a_leader(self, machine):
        return self.leader and any(machine.stream in each.streams for each in self.deposed)

    def _commands(self):
        return [self._submit, self._wrangle] * 2 + [self._run_cards, self._run_farm, self._park]

    def _faults(self):
        return [
            Machine.kill_agent,
            Machine.kill_keeper,
            Machine.hang_up,
            lambda machine: machine.reboot(self.rng),
            lambda machine: machine.change_offer(self.rng),
            lambda machine: self.leader and self._kill(self.leader),
            lambda machine: self._freeze(),
            lambda machine: self._freeze(),
            lambda machine: self._pass_time(100),
            self._cut_off,
            lambda machine: machine.break_card(self.rng, f"fault {next(self._numbers)}"),
            lambda machine: self._read_cards(machine, self.rng.choice([0, 500, 6000])),
            lambda machine: machine.evict(self.rng),
        ]

    def _start_dispatcher(self):
        (writer := self.make_writer(self.store)).lead()
        # A repeated submission is given a new id by the server, like any other.
        self.unanswered = [
            replace(command, new_id=new_job_id(next(self._numbers)))
            if isinstance(command, events.SubmitJob)
            else command
            for command in self.unanswered
        ]
        queue = [events.TimePassed(0), *self.unanswered]
        self.leader = Dispatcher(Engine(*writer.load()), writer, queue)

    def _freeze(self):
        if self.leader:
            self.leader.frozen = True
            self.deposed.append(self.leader)
            self.leader = None

    def _thaw(self):
        for each in self.deposed:
            each.frozen = False
            each.queue.append(events.TimePassed(1))

    def _kill(self, dispatcher):
        for stream in dispatcher.streams:
            stream.dispatcher_listens = False
        if dispatcher is self.leader:
            self.leader = None
        else:
            self.deposed.remove(dispatcher)

    def _step(self, dispatcher):
        size = self.rng.randint(1, len(dispatcher.queue))
        batch, dispatcher.queue = dispatcher.queue[:size], dispatcher.queue[size:]
        threads = dispatcher.threads
        while threads.due and self.rng.random() < 0.7:
            threads.finish(self.rng.randrange(len(threads.due)))
        outside = {"compute": threads.compute, "new_token": lambda: f"digest-{next(self._numbers)}"}
        step = run_step(dispatcher.engine, self.store, batch, self.now, **outside)
        if dispatcher.engine.unfinished and not dispatcher.queue:
            dispatcher.queue.append(events.HostLeft(0))  # of no host, so that a step follows
        if self.commit(dispatcher.writer, step):
            self.witness.check_memory(dispatcher.engine)
            self._act(dispatcher, step)
        else:
            self._kill(dispatcher)
        self.witness.check_saved()

    def _act(self, dispatcher, step):
        for stream in list(dispatcher.streams):
            if stream.id in step.effects.dismissals:
                self._drop(dispatcher, stream)
            elif orders := step.effects.orders.get(stream.id):
                stream.orders.append(orders)
        for event, answer in step.answers:
            if event in self.unanswered:
                self.unanswered.remove(event)
                self.witness.answered(event, answer)

    def _dial(self, machine):
        self.leader.streams.append(machine.dial(next(self._numbers)))

    def _hear(self, dispatcher, stream):
        if not stream.agent_listens and (not stream.reports or self.rng.random() < 0.3):
            self._drop(dispatcher, stream)
            return
        report = stream.reports.popleft()
        if report.hello:
            ended = tuple(result.attempt_id for result in report.results)
            dispatcher.queue.append(events.HostJoined(stream.id, report.hello, ended=ended))
        readings = report.readings.cards if report.readings else {}
        news = (*report.results,), report.inventory, readings
        event = events.HostReported(stream.id, *news, moves=(*report.moves,))
        dispatcher.queue += [event] * self._repeats()

    def _deliver_orders(self, machine):
        orders = machine.stream.orders.popleft()
        for _ in range(self._repeats()):
            machine.take_orders(orders)

    def _repeats(self):
        return 2 if self.faulty and self.rng.random() < 0.1 else 1

    def _drop(self, dispatcher, stream):
        stream.dispatcher_listens = False
        dispatcher.streams.remove(stream)
        dispatcher.queue.append(events.HostLeft(stream.id))

    def _cut_off(self, machine):
        """For longer than the grace period."""
        if self.leader and machine.stream in self.leader.streams:
            self._drop(self.leader, machine.stream)
        self._pass_time(400)

    def _pass_time(self, seconds):
        self.now += timedelta(seconds=self.rng.choice([1, 1, 1, 90_000, -90_000]))  # clocks jump
        self._tell(events.TimePassed(seconds))

    def _end_process(self, machine, attempt_id):
        if not self.faulty or self.rng.random() < self.chance_of_an_end:
            outcome = Outcome.FAILED if self.rng.random() < 0.25 else Outcome.SUCCEEDED
            if self.faulty and self.rng.random() < 0.03:
                outcome = Outcome.REFUSED
            machine.end_process(attempt_id, outcome)

    def _submit(self):
        rng, name = self.rng, f"job{len(self.witness.requested)}"
        if len(self.witness.requested) < MOST_JOBS:
            caps = rng.choice([{}, {}, {"max_cores": 6}, {"max_gpus": 3}, {"rush": True}])
            owner = {"user": rng.choice(["ann", "bob", "cy"]), "show": rng.choice("ab")}
            earlier = rng.choice([None, None, *self.witness.acknowledged_jobs.values()][:4])
            after = earlier and cuefarm.Dependency(DependencySpec(on_job=earlier))
            job = cuefarm.Job(
                name, priority=rng.choice([10, 50]), cwd="/show", after=after, **caps, **owner
            )
            for layer in "abc"[: rng.randint(1, 3)]:
                division = {"frames": f"1-{rng.randint(1, 6)}", "chunk": rng.choice([1, 1, 2])}
                division |= {"sequential": rng.random() < 0.2, "after": self._awaited(job)}
                job.add_layer(layer, "x", retries=rng.randint(0, 2), **division, **self._needs())
            command = submission(job, next(self._numbers))
            self.witness.requested[name] = {layer.name: layer for layer in command.spec.layers}
            self._send(command)

    def _needs(self):
        return self.rng.choice(NEEDS)

    def _awaited(self, job):
        if job.layers and self.rng.random() < 0.7:
            layer = self.rng.choice(job.layers)
            ways = [
                layer,
                layer.each_frame(),
                layer.each_frame(),
                layer.any_frame(),
                layer.frame(1),
            ]
            return cuefarm.after(
                self.rng.choice(ways), on=self.rng.choice(["success", "success", "any"])
            )
        return None

    def _run_farm(self):
        rng, request, host = self.rng, self._request_id(), self.rng.choice(list(HOSTS))
        jobs = list(self.witness.acknowledged_jobs.values())
        commands = [
            events.ChangeSettings(
                request, "show", rng.choice("ab"), {rng.choice(SHARES): rng.choice("123")}
            ),
            events.ReclaimHost(request, host, rng.random() < 0.4, rng.choice([(), (0,)])),
            events.LockHost(request, host, True, recall=True),
            events.ClearHost(request, host),
        ]
        if jobs:
            edits = rng.choice([{"priority": "70"}, {"order": "preview"}, {"order": "reverse"}])
            commands.append(events.EditJob(request, rng.choice(jobs), None, edits))
        self._send(rng.choice(commands))

    def _configure(self, kind, name, **settings):
        self._send(events.ChangeSettings(self._request_id(), kind, name, settings))

    def _wrangle(self):
        rng, request = self.rng, self._request_id()
        # Half of the jobs are left alone, and so can be held to stricter rules.
        jobs = list(self.witness.acknowledged_jobs.values())[::2]
        layer = rng.choice([None, None, "a", "b"])
        if not jobs or rng.random() < 0.15:
            self._send(events.LockHost(request, rng.choice(list(HOSTS)), rng.random() < 0.4))
        elif rng.random() < 0.25:
            self._send(events.PauseJob(request, rng.choice(jobs), layer, rng.random() < 0.4))
        else:
            kinds = [
                events.KillFrames,
                events.RetryFrames,
                events.RetryFrames,
                events.EatFrames,
                events.MarkFramesDone,
            ]
            frames = rng.choice([None, FrameRange.of(rng.sample(range(1, 8), 2))])
            command = rng.choice(kinds)(request, rng.choice(jobs), layer, frames)
            self.witness.wrangled_jobs.add(command.job_id)
            if isinstance(command, events.RetryFrames) and rng.random() < 0.3:
                command = replace(command, dependants=True)
                self.witness.redone = True
            self._send(command)

    def _park(self):
        """It is no wrangling, since a parked job is held to all the rules."""
        running = [row for row in self.store.rows("attempts") if not row["ended_at"]]
        if running:
            row = self.rng.choice(running)
            kind = events.UnparkFrames if row["parked_at"] else events.ParkFrames
            which = self.rng.choice([self._place_of(row)] * 2 + [(row["job_id"],)])
            self._send(kind(self._request_id(), *which))

    def _run_cards(self):
        rng, request = self.rng, self._request_id()
        uuid = rng.choice([card.uuid for each in self.machines for card in each.hardware.cards])
        commands = [
            events.LockGpu(request, uuid, rng.random() < 0.3),
            events.ClearGpu(request, uuid),
            events.ChangeSettings(
                request, "pool", rng.choice(["default", "desks"]), rng.choice(SETTINGS)
            ),
        ]
        self._send(rng.choice(commands))

    def _read_cards(self, machine, unbooked_mib):
        readings = {
            card.uuid: CardReading(
                self.rng.randint(0, 100), unbooked_mib + 300, memory_unbooked_mib=unbooked_mib
            )
            for card in machine.hardware.cards
        }
        machine.read(Readings(readings))

    def _send(self, command):
        self.unanswered.append(command)
        self._tell(command)

    def _tell(self, event):
        if self.leader:
            self.leader.queue.append(event)

    def _request_id(self):
        return f"request-{next(self._numbers)}"


class ParkingWorld(World):
    """A farm with long frames and many rush jobs, in which frames are often parked."""

    chance_of_an_end = 0.02

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        for pool in ("default", "desks"):
            self._configure("pool", pool, preempt="park")

    def _commands(self):
        return [
            self._submit,
            self._park,
            self._rush,
            self._rush,
            self._owner,
        ] * 2 + super()._commands()

    def _rush(self):
        if jobs := list(self.witness.acknowledged_jobs.values()):
            edits = {"rush": self.rng.choice(["yes", "no"])}
            self._send(events.EditJob(self._request_id(), self.rng.choice(jobs), None, edits))

    def _owner(self):
        host, cards = self.rng.choice(["big", "small"]), self.rng.choice([(), (0,)])
        self._send(events.ReclaimHost(self._request_id(), host, self.rng.random() < 0.3, cards))

    def _faults(self):
        return self.rng.sample(super()._faults(), 4)


class _WithSlots:
    """Most layers run in slots, and an idle slot may tire of waiting."""

    def _needs(self):
        return super()._needs() | ({"setup": "serve"} if self.rng.random() < 0.7 else {})

    def _faults(self):
        return [*super()._faults(), lambda host: host.closing.update(host.slots)]


class SlotWorld(_WithSlots, World):
    pass


class ParkingSlotWorld(_WithSlots, ParkingWorld):
    pass
