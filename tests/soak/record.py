"""The frames' own record of when and where they ran, and what must be true of it.

All append to one file, so its order is the order of events. These are its lines:

    start FRAME ATTEMPT STEP HOST CARDS/SHARE WAY   WAY is `forked`, `launched` or a slot.
    step FRAME ATTEMPT STEP
    end FRAME ATTEMPT STEP CODE
    setup SLOT JOB HOST CARDS/SHARE TIME            A slot's server is ready.
    teardown SLOT
    gone SLOT                                       Its processes were told to end.

The faults and the wrangler write there too:

    off HOST                                        The host's power has been cut.
    keeper HOST TIME                                Its keeper is about to be killed.
    killed SLOT                                     The slot's server has been killed.
    retry FRAME                                     A held frame is about to be retried.
    park JOB, unpark JOB                            The order is about to be given.
    parked FRAME ATTEMPT                            The farm has listed it as parked.

A frame's name begins with its job's, and that with its kind, as in `held-12/3`.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

_LATE_SETUP_SECONDS = 5
"""A setup that a keeper has started may get to write its line only after that keeper's death."""


@dataclass(frozen=True)
class Place:
    host: str
    cards: tuple
    milli: int

    @classmethod
    def parse(cls, host, booked):
        cards, share = booked.split("/")
        return cls(host, tuple(cards.split(",")) if cards else (), round(float(share) * 1000))


@dataclass
class Parkings:
    """When an attempt was parked, by its own log. A frozen frame can note nothing itself."""

    steps: set = field(default_factory=set)
    """The steps after which it may have been frozen."""
    thawed_to_end: float = math.inf
    """From this step on it had no cards, since it was thawed only to be stopped."""

    @classmethod
    def in_log(cls, log, was_stopped):
        found, step, is_parked = cls(), -1, False
        for line in log.splitlines():
            if line.startswith("step "):
                step = int(line.split()[1])
            elif "The frame is parked" in line:
                # It prints a step before it records it, and may be frozen between the two.
                found.steps |= {step - 1, step}
                is_parked = True
            elif "The frame goes on" in line:
                is_parked = False
        if is_parked and was_stopped:
            found.thawed_to_end = max(found.steps)
        return found

    def __contains__(self, step):
        return step in self.steps or step >= self.thawed_to_end


@dataclass
class Run:
    job: str
    place: Place
    way: str
    parkings: Parkings
    step: int = 0
    end: str | None = None
    is_kept_parked: bool = False
    """Whether the farm says that it is parked, and the wrangler has yet to unpark it."""
    was_kept_parked: bool = False
    has_met_wrangler: bool = False
    """Whether the wrangler parked its job while it ran. If not, only preemption has parked it."""
    lent_to: set = field(default_factory=set)
    """The kinds of the frames that needed its part of a card while it was parked."""

    @property
    def has_cards(self):
        return self.step not in self.parkings


@dataclass
class Slot:
    job: str
    place: Place
    runs: list = field(default_factory=list)
    is_open: bool = True
    is_torn_down: bool = False
    has_lost_its_keeper: bool = False
    runs_when_killed: int | None = None


def job_of(frame):
    return frame.split("/")[0]


def kind_of(job):
    return job.split("-")[0]


class Record:
    """Replays the record, and raises at the first line that breaks a promise."""

    def __init__(self, lines, parkings):
        """`parkings` has the attempts that were ever parked, by their frames and numbers."""
        self.runs = defaultdict(dict)
        """By frame, and then by the attempt's number."""
        self.slots = {}
        self.retried = Counter()
        """Held frames, by a wrangler."""
        self.full_cards = self.measured_neighbours = 0
        """How many frames filled a card, and how many joined others of their measured layer."""
        self._parkings, self._live = parkings, {}
        self._jobs_with_parkings = {job_of(frame) for frame, _ in parkings}
        self._measured_jobs, self._parked_job = set(), None
        self._keeper_killed_at = defaultdict(lambda: -math.inf)
        for line in lines:
            try:
                event, *words = line.split()
                getattr(self, f"_on_{event}")(*words)
            except AssertionError as broken:
                raise AssertionError(f"{broken}, at the line {line!r}") from None
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise AssertionError(f"the record is garbled: {line!r}") from error
        assert not self._live, f"frames began and never ended: {self._live}"
        for name, slot in self.slots.items():
            assert not slot.is_open, f"the slot {name} was left running"
            assert slot.is_torn_down or slot.has_lost_its_keeper, f"the slot {name} had no teardown"

    def _on_start(self, frame, number, step, host, booked, way):
        job, runs, key = job_of(frame), self.runs[frame], (frame, int(number))
        assert int(number) not in runs, "an attempt started twice"
        if kind_of(job) == "held":
            unfailed = sum(run.end != "1" for run in runs.values())
            assert unfailed <= self.retried[frame], "a held frame ran twice"
        run = Run(job, Place.parse(host, booked), way, self._parkings.get(key, Parkings()))
        assert not (kind_of(job) == "rush" and run.parkings.steps), "a rush frame was parked"
        run.has_met_wrangler = job == self._parked_job
        if way not in ("forked", "launched"):
            self._enter_slot(run, self.slots[way])
        if kind_of(job) == "auto" and run.place.milli < 1000:
            assert job in self._measured_jobs, "a share was booked before any frame was measured"
            beside = self._on_card(host, run.place.cards[0])
            self.measured_neighbours += any(x.job == job and x.has_cards for x in beside)
        runs[int(number)] = self._live[key] = run
        self._on_step(frame, number, step)
        for card in run.place.cards if run.has_cards else ():
            tenants = self._on_card(host, card)
            self.full_cards += _load(x for x in tenants if x.has_cards) == 1000
            for parked in (x for x in tenants if not x.has_cards and _load(tenants) > 1000):
                parked.lent_to.add(kind_of(job))

    def _on_step(self, frame, number, step):
        run = self._live.get((frame, int(number)))
        assert run, "a frame went on after it had ended"
        run.step = int(step)
        if run.has_cards:
            assert not run.is_kept_parked, "a parked frame made progress"
            for card in run.place.cards:
                tenants = [x for x in self._on_card(run.place.host, card) if x.has_cards]
                assert _load(tenants) <= 1000, f"a card is overbooked by {tenants}"

    def _on_end(self, frame, number, step, code):
        if (frame, int(number)) in self._live:  # It may be stopped before it has noted its start.
            self._on_step(frame, number, step)
            (run := self._live.pop((frame, int(number)))).end = code
            if code == "0" and run.place.milli == 1000:
                self._measured_jobs.add(run.job)

    def _on_setup(self, name, job, host, booked, time):
        slot = self.slots[name] = Slot(job, Place.parse(host, booked))
        slot.has_lost_its_keeper = int(time) <= self._keeper_killed_at[host] + _LATE_SETUP_SECONDS

    def _enter_slot(self, run, slot):
        assert slot.is_open, "a frame started in a closed slot"
        assert not slot.is_torn_down, "a frame started in a slot that was torn down"
        assert (run.job, run.place) == (slot.job, slot.place), "a frame took another's slot"
        assert all(x.end for x in slot.runs), "two frames had one slot at once"
        assert all(x.end == "0" for x in slot.runs), "a slot outlived a frame that failed"
        # One frame may have been on its way in when the server died.
        most = slot.runs_when_killed or math.inf
        assert len(slot.runs) <= most, "a slot went on without its server"
        slot.runs.append(run)

    def _on_teardown(self, name):
        if not (slot := self.slots.get(name)):  # Its setup was stopped before the server was ready.
            return
        assert not slot.is_torn_down, "a slot was torn down twice"
        assert all(run.end for run in slot.runs), "a slot was torn down under its frame"
        slot.is_torn_down = True
        # A slot that is parked has no cards, and only new frames wait for a teardown.
        for card in () if slot.job in self._jobs_with_parkings else slot.place.cards:
            new = [x for x in self._on_card(slot.place.host, card) if not x.parkings.steps]
            assert _load([slot, *new]) <= 1000, f"{new} did not wait for a teardown"

    def _on_gone(self, name):
        if slot := self.slots.get(name):
            slot.is_open = False

    def _on_killed(self, name):
        slot = self.slots[name]
        slot.runs_when_killed = len(slot.runs)

    def _on_keeper(self, host, time):
        self._keeper_killed_at[host] = float(time)
        self._lose_keeper(host)

    def _on_off(self, host):
        self._live = {key: run for key, run in self._live.items() if run.place.host != host}
        for slot in self._lose_keeper(host):
            slot.is_open = False

    def _lose_keeper(self, host):
        """Excuses the host's slots from their teardown, and returns them."""
        slots = [slot for slot in self.slots.values() if slot.place.host == host and slot.is_open]
        for slot in slots:
            slot.has_lost_its_keeper = True
        return slots

    def _on_retry(self, frame):
        self.retried[frame] += 1

    def _on_park(self, job):
        self._parked_job = job
        for run in self._live.values():
            run.has_met_wrangler |= run.job == job

    def _on_parked(self, frame, number):
        if run := self._live.get((frame, int(number))):
            assert not run.has_cards, "a frame that is listed as parked was not frozen"
            run.is_kept_parked = run.was_kept_parked = True

    def _on_unpark(self, job):
        self._parked_job = None
        for run in self._live.values():
            run.is_kept_parked &= run.job != job

    def _on_card(self, host, card):
        return [x for x in self._live.values() if x.place.host == host and card in x.place.cards]


def _load(tenants):
    return sum(each.place.milli for each in tenants)
