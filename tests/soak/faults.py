"""What is done to the farm. Each fault mends what it broke, and does not wait for the recovery."""

import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.studio import processes_of
from tests.support.waiting import is_alive, until

_MAY_LOSE = {
    "the keeper process on its host was killed": {"keeper"},
    "its host restarted": {"power"},
    "its host came back with no record of it": {"power"},
    "its host was silent for 10.0s": {"power", "agent"},
    # Its launch went astray, and it was to be parked or stopped before that could be sent again.
    "it never started": {"power", "agent", "keeper", "dispatcher"},
}
"""By the reason for a loss: what must have struck the attempt's host."""
_NOTICED_SECONDS = 2
"""Until the dispatcher notices, it may still book on a host that has gone."""


class Faults:
    def __init__(self, farm, rng):
        self._farm = farm
        self._rng = rng
        self._blows = []
        self.all = [
            self.kill_the_leader,
            self.stop_the_leader,
            self.freeze_the_leader,
            self.kill_the_standby,
            self.kill_postgresql,
            self.cut_a_commit,
            self.cut_a_commit,
            self.kill_an_agent,
            self.kill_an_agent,
            self.freeze_an_agent,
            self.kill_a_keeper,
            self.reboot_a_host,
            self.abandon_a_host,
            self.kill_a_slots_server,
        ]

    def kill_the_leader(self):
        with self._outage():
            self._restart(self._farm.leader(), signal.SIGKILL)

    def stop_the_leader(self):
        with self._outage():
            self._restart(self._farm.leader(), signal.SIGTERM)

    def freeze_the_leader(self):
        with self._outage():
            (frozen := self._farm.leader()).signal(signal.SIGSTOP)
            self._farm.leader(other_than=frozen)
        self._linger()
        frozen.signal(signal.SIGCONT)

    def kill_the_standby(self):
        leader = self._farm.leader()
        self._restart(next(s for s in self._farm.studio.servers if s is not leader), signal.SIGKILL)

    def kill_postgresql(self):
        with self._outage():
            self._farm.postgres.kill()
            self._farm.postgres.start()

    def cut_a_commit(self):
        fate = self._rng.choice(["lost", "unanswered"])
        with self._outage():
            self._farm.relay.trap(b'"log_name":', b"COMMIT", fate=fate)
            assert self._farm.relay.sprung.wait(120)

    def kill_an_agent(self):
        with self._blow("agent") as agent:
            self._restart(agent, signal.SIGKILL)

    def freeze_an_agent(self):
        (agent := self._agent()).signal(signal.SIGSTOP)
        self._linger()
        agent.signal(signal.SIGCONT)

    def kill_a_keeper(self):
        with self._blow("keeper") as agent, suppress(psutil.NoSuchProcess):
            keeper = until(agent.keeper)
            self._farm.note("keeper", agent.name, time.time())
            keeper.kill()

    def reboot_a_host(self):
        with self._blow("power") as agent:
            agent.cut_power()
        self._farm.note("off", agent.name)
        if agent.box:
            agent.box.new_boot_id(self._farm.studio.folder)
        agent.start()

    def abandon_a_host(self):
        """Its frames go on without an agent, until the farm has given them to others."""
        with self._blow("agent") as agent:
            agent.kill()
            until(lambda: self._farm.studio.host_state(agent.name) == "down")
        agent.start()

    def kill_a_slots_server(self):
        slot, pid = until(self._kill_a_server)
        until(lambda: not is_alive(pid))
        self._farm.note("killed", slot)

    def explain(self, lost):
        """Whether a fault that may lose an attempt struck its own host while it was open."""
        return any(
            (host, kind in _MAY_LOSE.get(lost.reason, ())) == (lost.host, True)
            and began <= lost.ended_at.timestamp()
            and lost.started_at.timestamp() <= ended + _NOTICED_SECONDS
            for host, kind, began, ended in self._blows
        )

    @contextmanager
    def _blow(self, kind):
        agent, began = self._agent(), time.time()
        yield agent
        self._blows.append((agent.name, kind, began, time.time()))

    @contextmanager
    def _outage(self):
        """Counts a fault of the dispatcher as a blow to every host, since all lose their stream."""
        began = time.time()
        yield
        self._farm.leader()
        agents = self._farm.studio.agents.values()
        self._blows += [(agent.name, "dispatcher", began, time.time()) for agent in agents]

    def _kill_a_server(self):
        """Kills the server of a slot that has begun a frame, if any has. Returns it and its pid."""
        starts = [x for x in self._farm.record.read_text().splitlines() if x.startswith("start")]
        ways = {line.split()[-1] for line in starts[-200:]}
        for process in processes_of(str(self._farm.studio.folder)):
            slot = Path(process.info["environ"].get("CUE_ENV", "")).parent.name
            with suppress(psutil.NoSuchProcess):
                if slot in ways and process.name() == "tail":
                    process.kill()
                    return slot, process.pid
        return None

    def _agent(self):
        return self._rng.choice(list(self._farm.studio.agents.values()))

    def _restart(self, daemon, number):
        daemon.stop(number)
        self._linger()
        daemon.start()

    def _linger(self):
        """How long a fault lasts is part of the fault."""
        time.sleep(self._rng.uniform(0, 1.5))
