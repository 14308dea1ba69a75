"""The dispatcher's rules without processes. Every step is saved, and checked to load back."""

import itertools
import uuid
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import cuefarm
from cuebot_py.core import events
from cuebot_py.core.farm import Farm
from cuebot_py.engine import Engine
from cuebot_py.store.restore import enter_jobs, load_jobs
from cuefarm.authoring.job import job_spec
from cuefarm.model.agent_messages import (
    CardOffer,
    CardReading,
    Hello,
    Inventory,
    MoveMade,
    Outcome,
    Result,
)
from cuefarm.model.settings import setting_texts
from cuefarm.model.spec_checks import check_job
from cuefarm.values.ranges import FrameRange
from tests.support.memory_store import MemoryStore, check_loads_back, run_step

START = datetime(2030, 1, 1, tzinfo=UTC)
JOB_FIELDS = ("name", "show", "user", "priority", "max_cores", "max_gpus", "rush", "auto_eat")


def inventory(host, cores=8, memory_gib=64, cards=(), tags=(), distance=None, **more):
    """A card is its memory in GiB, or its model and that. `distance` takes two indices."""
    kinds = [card if isinstance(card, tuple) else ("RTX", card) for card in cards]
    offers = [CardOffer(f"GPU-{host}-{i}", i, m, gib * 1024) for i, (m, gib) in enumerate(kinds)]
    if distance:
        offers = [
            replace(a, distances=tuple(distance(a.index, b.index) * (a != b) for b in offers))
            for a in offers
        ]
    return Inventory(int(cores * 1000), memory_gib * 1024, (*tags,), (*offers,), "/logs", **more)


def new_job_id(number):
    return str(uuid.UUID(int=number << 96))


def submission(job, number):
    spec = job_spec(job)
    job_id = new_job_id(number)
    return events.SubmitJob(f"submit-{number}", job_id, spec, check_job(spec))


class Rig:
    def __init__(self, store=None, check=True):
        """The store may be the real `Writer`."""
        self.store = store or MemoryStore()
        self.check = check
        self.now = START
        self.stream_ids = {}
        self.launched = []
        self.running = {}
        """By attempt id: the host and the launch."""
        self.stops = []
        self.moves = []
        self.calls = []
        self.dismissals = {}
        self.answers = []
        self.outside = {}
        """Fields of `Outside`, for a test in which requests take several steps."""
        self._numbers = itertools.count(1)
        self.restart()

    @property
    def farm(self):
        return self.engine.farm

    def restart(self):
        self.engine = Engine(*self.store.load())
        self.step()

    def step(self, *happened):
        step = run_step(self.engine, self.store, happened, self.now, **self.outside)
        self.store.save(step.rows, step.expired_receipts)
        if self.check:
            check_loads_back(self.engine, self.store)
        self.dismissals |= step.effects.dismissals
        self.calls += step.effects.provider_calls
        launches = {}
        for stream_id, orders in step.effects.orders.items():
            self.stops += orders.stops
            self.moves += orders.moves
            host = self.farm.hosts_by_stream[stream_id].name
            launches |= {launch.attempt_id: (host, launch) for launch in orders.launches}
        in_order = {id: launches[id] for id in self.farm.attempts if id in launches}
        self.launched += [launch for _, launch in in_order.values()]
        self.running |= in_order
        self.answers += [answer for _, answer in step.answers]
        answer = next((its for request, its in step.answers if [request] == [*happened[-1:]]), None)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def join(
        self,
        host="a",
        *,
        identity=None,
        boot="",
        knows=None,
        offering=None,
        os=None,
        can=(),
        made_at=0,
        **resources,
    ):
        stream_id = self.stream_ids[host] = next(self._numbers)
        knows = [id for id, (h, _) in self.running.items() if h == host] if knows is None else knows
        offering = offering or inventory(host, **resources)
        hello = Hello(host, identity or host, offering, (*knows,), boot, os, (*can,), made_at)
        self.step(events.HostJoined(stream_id, hello))
        return stream_id

    def leave(self, host="a"):
        self.step(events.HostLeft(self.stream_ids[host]))

    def pass_time(self, seconds):
        self.now += timedelta(seconds=seconds)
        self.step(events.TimePassed(seconds))

    def submit(self, command="render", *, job=None, **fields):
        if job is None:
            of_job = {key: fields.pop(key) for key in JOB_FIELDS if key in fields}
            job = cuefarm.Job(**{"name": "job", "user": "ann", "cwd": "/show"} | of_job)
            job.add_layer("main", command, **fields)
        receipt, self.warnings = self.step(submission(job, next(self._numbers)))
        return receipt.job_id

    def edit(self, job_id, layer=None, **fields):
        self.command(events.EditJob, job_id, layer, setting_texts(fields))

    def share(self, show, pool="default", **sizes):
        self.configure(show, "show", **{f"{pool}/{key}": size for key, size in sizes.items()})

    def finish(self, launch=None, outcome=Outcome.SUCCEEDED, **more):
        """The oldest attempt, unless one is given."""
        attempt_id = launch.attempt_id if launch else next(iter(self.running))
        host, _ = self.running.pop(attempt_id)
        self.step(
            events.HostReported(self.stream_ids[host], (Result(attempt_id, outcome, **more),))
        )

    def finish_all(self):
        while self.running:
            self.finish()

    def wrangle(self, command, job_id, frames=None, layer=None, dependants=False):
        frames = frames and FrameRange.parse(frames)
        return self.step(command(self._request_id(), job_id, layer, frames, dependants)).frames

    def pause(self, job_id, paused=True, layer=None):
        self.step(events.PauseJob(self._request_id(), job_id, layer, paused))

    def lock(self, host, locked=True):
        self.step(events.LockHost(self._request_id(), host, locked))

    def command(self, kind, *arguments):
        self.step(kind(self._request_id(), *arguments))

    def configure(self, name="default", kind="pool", **settings):
        texts = setting_texts(settings)
        self.command(events.ChangeSettings, kind, name, texts)

    def read(self, host, *loads, unbooked_gib=0):
        """A utilisation for each of its cards."""
        readings = {
            f"GPU-{host}-{index}": CardReading(load, memory_unbooked_mib=int(unbooked_gib * 1024))
            for index, load in enumerate(loads)
        }
        self.step(events.HostReported(self.stream_ids[host], readings=readings))

    def offer(self, host, **resources):
        self.step(
            events.HostReported(self.stream_ids[host], inventory=inventory(host, **resources))
        )

    def try_out(self, **layer):
        """The cards that one such frame gets. It then ends."""
        before = len(self.launched)
        self.submit(**layer)
        [launch] = self.launched[before:]
        self.finish(launch)
        return launch.env["CUDA_VISIBLE_DEVICES"]

    def why(self, job_id):
        return self.step(events.ExplainJob(job_id))

    def job(self, job_id):
        """As it was saved."""
        farm = Farm()
        enter_jobs(farm, load_jobs(self.store.load_jobs([job_id]), {}))
        return farm.jobs[job_id]

    def states(self, job_id, layer=0):
        found = self.job(job_id).layers[layer]
        return [found.state(position).word for position in range(len(found.states))]

    def visible_cards(self):
        return [launch.env["CUDA_VISIBLE_DEVICES"] for _, launch in self.running.values()]

    def frames_running(self):
        """As LAYER.FRAME."""
        envs = (launch.env for _, launch in self.running.values())
        return [f"{env['CUE_LAYER']}.{env['CUE_IFRAME']}" for env in envs]

    def end(self, frame, outcome=Outcome.SUCCEEDED):
        _, launch = list(self.running.values())[self.frames_running().index(frame)]
        self.finish(launch, outcome)

    def count(self, variable):
        """The running frames, by a variable of their environment."""
        return Counter(launch.env[variable] for _, launch in self.running.values())

    def obey_stops(self):
        for attempt_id in [each for each in self.running if each in self.stops]:
            self.finish(self.running[attempt_id][1], Outcome.STOPPED)

    def obey_moves(self, memory_gib=0, gpu_gib=0):
        """Confirms the moves ordered so far, with what each frame turned out to use."""
        moves, self.moves = self.moves, []
        for move in moves:
            made = MoveMade(move.attempt_id, move.number, memory_gib * 1024, gpu_gib * 1024)
            if move.attempt_id in self.running:
                stream_id = self.stream_ids[self.running[move.attempt_id][0]]
                self.step(events.HostReported(stream_id, moves=(made,)))

    def hosts_used(self):
        return [host for host, _ in self.running.values()]

    def _request_id(self):
        return f"request-{next(self._numbers)}"
