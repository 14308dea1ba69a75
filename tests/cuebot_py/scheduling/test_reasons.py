"""Against a naive model of what could be booked, which shares no code with the scheduler."""

from hypothesis import given, settings
from hypothesis import strategies as st

import cuefarm
from cuebot_py.core.events import KillFrames
from cuebot_py.scheduling.explanation import NO_REASON
from cuefarm.model.agent_messages import Outcome
from tests.support.rig import Rig

HOSTS = {"a": (4, [8, 24], ["x"]), "b": (2, [24], []), "c": (3, [], ["x"])}
LAYERS = st.fixed_dictionaries(
    {
        "frames": st.sampled_from(["1", "1-4"]),
        "cores": st.integers(1, 5),
        "gpus": st.integers(0, 2),
    },
    optional={"tags": st.just("x"), "limits": st.sampled_from(["frame", "host"])},
)
JOBS = st.tuples(
    st.just("submit"), st.sampled_from("ab"), st.sampled_from([None, 3]), LAYERS, LAYERS
)
OTHERS = st.tuples(st.sampled_from(["succeed", "fail", "lock", "pause", "kill"]), st.integers(0, 9))


class Model:
    def __init__(self):
        self.rig = rig = Rig(check=False)
        self.jobs, self.locked, self.paused = {}, set(), set()
        for name, (cores, cards, tags) in HOSTS.items():
            rig.join(name, cores=cores, cards=cards, tags=tags)
        rig.configure("frame", "limit", seats=2)
        rig.configure("host", "limit", seats=1, per="host")
        rig.share("b", max_gpus=1)

    def act(self, action, *arguments):
        rig = self.rig
        if action == "submit":
            show, cap, first, second = arguments
            job = cuefarm.Job("job", show=show, max_cores=cap)
            job.add_layer("1", "x", after=job.add_layer("0", "x", retries=0, **first), **second)
            self.jobs[rig.submit(job=job)] = show, cap, (first, second)
        elif action == "lock":
            self.locked ^= {host := "abc"[arguments[0] % 3]}
            rig.lock(host, host in self.locked)
        elif action in ("succeed", "fail") and rig.running:
            _, launch = list(rig.running.values())[arguments[0] % len(rig.running)]
            rig.finish(launch, Outcome.FAILED if action == "fail" else Outcome.SUCCEEDED)
        elif action in ("pause", "kill") and self.jobs:
            job = list(self.jobs)[arguments[0] % len(self.jobs)]
            if action == "kill":
                rig.wrangle(KillFrames, job)
            else:
                self.paused ^= {job}
                rig.pause(job, job in self.paused)

    def hosts_for(self, job_id, index):
        """Those that could take a frame of the layer now."""
        show, cap, layers = self.jobs[job_id]
        need, running = layers[index], []
        for host, launch in self.rig.running.values():
            theirs = self.jobs[launch.env["CUE_JOB_ID"]]
            running.append(
                (host, launch.env["CUE_JOB_ID"], theirs[0], theirs[2][int(launch.env["CUE_LAYER"])])
            )

        def booked(field, **only):
            rows = (
                dict(zip(["host", "job", "show"], row, strict=False)) | row[3] for row in running
            )
            return sum(row[field] for row in rows if only.items() <= row.items())

        seats = [
            host for host, _, _, other in running if other.get("limits", 0) == need.get("limits")
        ]
        if (
            job_id in self.paused
            or (index and set(self.rig.states(job_id)) != {"succeeded"})
            or (cap and booked("cores", job=job_id) + need["cores"] > cap)
            or (show == "b" and need["gpus"] and booked("gpus", show="b") + need["gpus"] > 1)
            or (need.get("limits") == "frame" and len(seats) >= 2)
        ):
            return []
        return [
            host
            for host, (cores, cards, tags) in HOSTS.items()
            if host not in self.locked
            and need.get("tags") in (None, *tags)
            and booked("cores", host=host) + need["cores"] <= cores
            and booked("gpus", host=host) + need["gpus"] <= len(cards)
            and not (need.get("limits") == "host" and seats and host not in seats)
        ]


@settings(max_examples=60)
@given(st.lists(JOBS | OTHERS, min_size=5, max_size=25))
def test_every_frame_that_waits_has_a_reason_and_none_that_could_be_booked_waits(actions):
    model = Model()
    for action in actions:
        model.act(*action)
        for job_id, (_, _, layers) in model.jobs.items():
            waits = model.rig.why(job_id)
            for index, need in enumerate(layers):
                states = model.rig.states(job_id, index)
                unstarted = states.count("waiting") + states.count("depend")
                reasons = [wait for wait in waits if wait.layer == str(index)]
                assert sum(w.frames for w in reasons if w.reason != NO_REASON) == unstarted
                for wait in reasons:
                    assert ("paused" in wait.reason) == (job_id in model.paused)
                    assert ("waits for layer" in wait.reason) == ("depend" in states)
                    assert model.locked or "locked" not in wait.reason
                    assert "limits" in need or "limit" not in wait.reason
                if unstarted and (hosts := model.hosts_for(job_id, index)):
                    # The one rule that the model leaves out, within its bounds.
                    assert "kept for idle cards" in reasons[0].reason
                    assert (need["gpus"], "c" in hosts) == (0, False)
                    assert any(
                        other["gpus"] and "waiting" in model.rig.states(other_id, n)
                        for other_id, (_, _, both) in model.jobs.items()
                        for n, other in enumerate(both)
                    )
