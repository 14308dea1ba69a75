"""Records the first frame of a job that runs out of retries, which its targets are told of."""

from cuebot_py.core.causes import cause_of
from cuebot_py.core.farm import Farm, told_job
from cuebot_py.core.jobs import Attempt
from cuefarm.model.agent_messages import Result


def note_last_attempt(farm: Farm, attempt: Attempt, result: Result) -> None:
    """Takes in that a frame has failed for good. A job that is run again may fail anew."""
    job = attempt.layer.job
    if job.has_failed:
        return
    job.has_failed = True
    cause = cause_of(result.exit_code, result.reason, result.log_tail).rstrip(".")
    frame = f"Frame {attempt.frame} of layer {attempt.layer.spec.name!r}"
    fate = "was eaten after it failed" if job.spec.auto_eat else "died"
    text = f"{told_job(job)} has begun to fail. {frame} {fate} on {attempt.host.name}: {cause}."
    farm.record("first_failure", text, job_id=job.id)
