"""Layers here say how long their frames take, in the variable SECONDS."""

from datetime import timedelta

import pytest

from cuebot_py.core import events
from cuebot_py.forecast import forecasts
from cuebot_py.forecast.forecasts import Question, forecast
from cuebot_py.store.run_queries import Runs
from cuefarm.model.agent_messages import Outcome, Result
from cuefarm.model.spec import DependencySpec
from tests.support.borrowing import Borrowing
from tests.support.forecasting import scenario_of
from tests.support.rig import Rig


class TimedRig(Borrowing, Rig):
    def timed(self, seconds=100, **fields):
        return self.submit("x {frame}", env={"SECONDS": seconds}, **fields)

    def after(self, job, awaited_id):
        job._dependencies = (DependencySpec(on_job=awaited_id),)
        return job

    def scenario(self, **options):
        def earlier(layer):
            if seconds := layer.spec.env.get("SECONDS"):
                hosts = [*self.farm.hosts] * 40
                times = [float(seconds)] * len(hosts)
                numbers = layer.chunks.numbers().tolist()
                frames = [numbers[n * len(numbers) // len(hosts)] for n in range(len(hosts))]
                return Runs(frames, times, hosts, earlier_chunk=1)
            return None

        return scenario_of(self, earlier, **options)

    def foresee(self, job=None, priority=None, add_hosts=None, **options):
        """The forecasts, by the job's name."""
        found = forecast(self.scenario(**options), Question(job, priority, add_hosts))
        return {each.name: each for each in found}

    def left(self, moment):
        return (moment - self.now).total_seconds()

    def run_for(self, seconds, takes=lambda attempt: float(attempt.layer.spec.env["SECONDS"])):
        """Ends each frame when its time is up, until no job is left or the seconds have passed."""
        end = self.now + timedelta(seconds=seconds)
        while self.farm.jobs and self.now < end:
            self.now += timedelta(seconds=10)
            reports = [
                events.HostReported(x.host.stream_id, (Result(x.id, Outcome.SUCCEEDED),))
                for x in self.farm.attempts.values()
                if x.seconds_run(self.now) >= takes(x) and not x.must_stop
            ]
            reports += [
                events.HostReported(x.host.stream_id, (Result(x.id, Outcome.STOPPED),))
                for x in self.farm.attempts.values()
                if x.must_stop
            ]
            self.step(*reports, events.TimePassed(10))


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr(forecasts, "_MOST_PLAYS", 20)
    return TimedRig(check=False)
