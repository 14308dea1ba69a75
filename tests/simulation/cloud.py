"""A world in which two pools borrow hosts, from providers that fail, hang and take hosts away.

The machines here are the truth. The checks hold the saved loans and the farm's calls against them.
"""

from cuebot_py.core import events
from cuefarm.model.agent_messages import Outcome
from tests.simulation.machine import Machine
from tests.simulation.world import World
from tests.support.borrowing import provider
from tests.support.rig import inventory

PROVIDERS = {
    "cloud": provider("cloud", 2, cores=4, cards=[("RTX", 24)] * 2, tags=("maya",)),
    "slurm": provider("slurm", 2, cores=2, memory_gib=8, idle_seconds=20, can_check=True),
}


class CloudWorld(World):
    chance_of_an_end = 0.1

    def __init__(self, *arguments, **options):
        self.lent = {}
        """By token, the machines that exist. One that is not among `machines` never joins."""
        self.calls = []
        """Each with the dispatcher whose command it is."""
        self.started, self.stopped = set(), set()
        self._tokens = {}
        """By stream id."""
        super().__init__(*arguments, **options)

    def run(self, turns):
        super().run(turns)
        for _ in range(8):
            self._pass_time(1000)
            self._settle()
        assert not self.lent, "a host was never stopped"
        assert all(row["stopped_at"] for row in self.store.rows("loans")), "a loan never ended"
        assert all(row["revoked_at"] for row in self.store.rows("tokens")), (
            "a token outlived its host"
        )

    def _heal(self):
        for token in [*self.lent]:  # their agents would have to be locked and cleared like the rest
            self._switch_off(token)
        self._thaw()
        self.faulty = False
        for _ in range(3):
            self._settle()
            self._pass_time(400)
        super()._heal()

    def _commands(self):
        return [*super()._commands(), *[self._tick] * 8, self._submit]

    def _faults(self):
        return [*super()._faults(), self._take_away, self._take_away]

    def _moves(self):
        ready = (each for each in self.calls if not each[0].frozen)
        return super()._moves() + [lambda each=each: self._carry_out(*each) for each in ready]

    def _tick(self):
        self._pass_time(self.rng.choice([1, 5, 15]))
        if self.leader and not self.leader.frozen:
            while self.leader and self.leader.queue:
                self._step(self.leader)
        self._pass_time(1)

    def _start_dispatcher(self):
        super()._start_dispatcher()
        self.leader.queue.insert(0, events.ProvidersRead((*PROVIDERS.values(),)))

    def _kill(self, dispatcher):
        """Its commands die with it, and some have done their work by then."""
        for each in [each for each in self.calls if each[0] is dispatcher]:
            if self.rng.random() < 0.5:
                self._carry_out(*each)
            else:
                self.calls.remove(each)
        super()._kill(dispatcher)

    def _act(self, dispatcher, step):
        super()._act(dispatcher, step)
        self.calls += [(dispatcher, call) for call in step.effects.provider_calls]
        for row in step.rows.get("loans", ()):
            if row["stopped_at"]:
                assert row["token"] not in self.lent, "a running host was forgotten"
        for row in step.rows.get("attempts", ()):
            assert "it was idle" not in (row["reason"] or ""), "a busy host was given back"
        for pool, its in PROVIDERS.items():
            open_loans = [
                x for x in self.store.rows("loans") if x["pool"] == pool and not x["stopped_at"]
            ]
            assert len(open_loans) <= its.max_hosts, "a pool has more than its max_hosts"

    def _carry_out(self, dispatcher, call):
        self.calls.remove((dispatcher, call))
        if not dispatcher.writer.is_leading():
            return
        if call.verb == "check":
            present = {token: None for token in call.hosts if token in self.lent}
            gone = {token: "it is gone" for token in call.hosts if token not in self.lent}
            dispatcher.queue.append(events.HostsChecked(call.pool, present, gone))
            return
        [(token, name)] = call.hosts.items()
        fails = self.faulty and self.rng.random() < 0.15
        if not fails or self.rng.random() < 0.5:  # a command that fails may still have worked
            self._start(call.pool, token, name) if call.verb == "start" else self._stop(token)
        dispatcher.queue.append(
            events.ProviderAnswered(call.verb, name, token, "x" * fails or None)
        )

    def _start(self, pool, token, name):
        assert (token,) in self.store.tables["loans"], "a host was started before that was stored"
        assert token not in self.started, "a host was started twice"
        assert name not in {each.name for each in self.lent.values()}, "two hosts have one name"
        self.started.add(token)
        its = PROVIDERS[pool]
        cards = [(model, mib // 1024) for model, mib in its.cards]
        offer = inventory(name, its.millicores / 1000, its.memory_mib // 1024, cards)
        machine = self.lent[token] = Machine(name, offer, self.witness)
        machine.boots = next(self._numbers) * 1000
        if not self.faulty or self.rng.random() < 0.9:
            self.machines.append(machine)

    def _stop(self, token):
        assert self._is_revoked(token), "a token outlived its host"
        if machine := self.lent.get(token):
            for id in machine.processes:
                assert self.store.tables["attempts"][id,]["ended_at"], "a busy host was given back"
            self.stopped.add(token)
            self._switch_off(token)

    def _take_away(self, _):
        if self.lent:
            self._switch_off(self.rng.choice([*self.lent]))

    def _switch_off(self, token):
        if (machine := self.lent.pop(token)) in self.machines:
            self.machines.remove(machine)
            machine.kill_keeper()
            for id in [*machine.processes]:
                machine.end_process(id, Outcome.LOST)

    def _hear(self, dispatcher, stream):
        """Refuses a report whose token is revoked, as the service does."""
        if self._is_revoked(self._tokens.get(stream.id)):
            self._drop(dispatcher, stream)
        else:
            super()._hear(dispatcher, stream)

    def _is_revoked(self, token):
        return bool(token and self.store.tables["tokens"][token,]["revoked_at"])

    def _dial(self, machine):
        super()._dial(machine)
        self._tokens[machine.stream.id] = self._token_of(machine)

    def _token_of(self, machine):
        return next((token for token, its in self.lent.items() if its is machine), None)

    def _moves_of(self, machine):
        """An agent whose token is refused ends."""
        if not machine.stream and self._is_revoked(self._token_of(machine)):
            return []
        return super()._moves_of(machine)
