"""A `Rig` whose pools have providers, which the test plays itself."""

from cuebot_py.core import events
from cuebot_py.core.providers import Provider
from tests.support.rig import Rig


def provider(pool="cloud", max_hosts=10, cores=4, memory_gib=16, cards=(), **more):
    """A card is its model and its memory in GiB."""
    cards = tuple((model, gib * 1024) for model, gib in cards)
    more = {"idle_seconds": 60} | more
    return Provider(pool, max_hosts, cores * 1000, memory_gib * 1024, cards, **more)


class Borrowing:
    """What a rig needs besides. Calls wait in `calls` until the test answers them."""

    providers = ()

    def provide(self, *providers):
        self.providers = providers or (provider(),)
        self.outside["new_token"] = lambda: f"digest-{next(self._numbers)}"
        self.restart()

    def restart(self):
        super().restart()
        self.calls.clear()
        self.step(events.ProvidersRead(self.providers))

    def tick(self, times=2):
        for _ in range(times):
            self.pass_time(1)

    def asked(self, verb="start"):
        return [name for call in self.calls if call.verb == verb for name in call.hosts.values()]

    def answer(self, verb="start", trouble=None):
        """Ends the calls of this kind, and returns their hosts."""
        names, ended = self.asked(verb), [call for call in self.calls if call.verb == verb]
        self.calls[:] = [call for call in self.calls if call.verb != verb]
        for token, name in (pair for call in ended for pair in call.hosts.items()):
            self.step(events.ProviderAnswered(verb, name, token, trouble))
        return names

    def borrow(self, **resources):
        """Lets the farm ask for hosts, and has them join. Returns their names."""
        self.tick()
        for name in (names := self.answer()):
            self.join(name, **{"cores": 4, "memory_gib": 16} | resources)
        return names

    def alerts(self):
        return [row["text"] for row in self.store.rows("history") if row["kind"] == "alert"]

    def phases(self):
        return {name: loan.phase for name, loan in self.farm.loans.items()}


class BorrowingRig(Borrowing, Rig):
    pass
