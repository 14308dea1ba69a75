"""The farm that is soaked: two dispatchers, four agents and PostgreSQL."""

import subprocess
from contextlib import suppress

import cuefarm
from tests.support import nvml
from tests.support.namespaces import Box
from tests.support.postgres import Postgres, url_of
from tests.support.relay import Relay
from tests.support.studio import Studio
from tests.support.waiting import until

DECLARED_HOST = "d"
"""Its cards are declared, so that GPU frames cannot be parked there."""
_OPTIONS = {"a": [], "b": [], "c": ["--no-cgroups"], DECLARED_HOST: ["--gpus", "RTX:24G*4"]}
GUARANTEED_CARDS = {"feature": 6, "advert": 3, "tests": 0}
"""By show. The farm has 16."""


class SoakedFarm:
    def __init__(self, stack, folder, nvml_library):
        self.postgres = stack.enter_context(Postgres())
        self.relay = stack.enter_context(Relay(self.postgres.port))
        may_mount = subprocess.run(["unshare", "--mount", "true"]).returncode == 0
        boxes = [stack.enter_context(Box()) if may_mount else None for _ in _OPTIONS]
        env = {"CUEFARM_DATABASE": url_of(self.relay.port)}
        self.studio = studio = stack.enter_context(Studio(folder, env=env))
        self.record = folder / "record"
        self.record.touch()
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        studio.add_standby()
        studio.farm.configure(lost_after="10s")
        self.drivers = {
            name: _scripted_cards(nvml_library, folder / f"cards-{name}")
            for name in _OPTIONS.keys() - {DECLARED_HOST}
        }
        for name, box in zip(_OPTIONS, boxes, strict=True):
            self._add_agent(name, box)
        studio.farm.pool("default").set(preempt="park")
        for show, cards in GUARANTEED_CARDS.items():
            studio.farm.show(show).set(gpus=cards)

    def note(self, *words):
        with self.record.open("a") as record:
            record.write(" ".join(map(str, words)) + "\n")

    def leader(self, other_than=None):
        def found():
            for server in self.studio.servers:
                if server.process.poll() is not None:  # it started while PostgreSQL was away
                    assert "Cannot use the database" in server.output().splitlines()[-1]
                    server.start()
                with suppress(cuefarm.Unreachable):
                    if server is not other_than:
                        cuefarm.connect(server.address, self.studio.token, timeout=0.3).close()
                        return server
            return None

        return until(found)

    def _add_agent(self, name, box):
        options = [*_OPTIONS[name], "--cores", "10", "--kill-grace", "30", "--report-interval", "2"]
        options += ["--pass-env", f"SOAK_HOST,{nvml.PASS_DRIVER[1]}"]
        agent = self.studio.add_agent(
            name,
            *options,
            driver=self.drivers.get(name),
            env={"SOAK_HOST": name, "TMPDIR": str(self.scratch)},
            wrapper=box.enter if box else (),
        )
        agent.name, agent.box = name, box


def _scripted_cards(nvml_library, state):
    """Makes four cards, of which two have room for one CUDA program only.

    There a frame runs out of memory if a parked one, or one that has ended, is still on the card.
    """
    driver = nvml.FakeDriver(nvml_library, state, 4)
    for card in driver.cards[:2]:
        card.name, card.reserved_mib, card.memory_mib = "Small", 0, 2 * nvml.CONTEXT_MIB - 12
    driver.apply()
    return driver
