"""Chooses jobs by their user, show, shot, state and metadata."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cuefarm.model.records.jobs import FINISHED_JOB_STATES, JOB_STATES, JobInfo
from cuefarm.values.checks import check_choice, check_text
from cuefarm.values.faults import invalid


@dataclass(frozen=True, slots=True)
class JobFilter:
    """What a job must have to be listed."""

    allowed: Mapping[str, set[str]]
    """The values that each of some attributes of `JobInfo` may have."""
    metadata: Mapping[str, str]

    @classmethod
    def of(
        cls, metadata: Mapping[str, object] | None, **given: str | Iterable[str] | None
    ) -> "JobFilter":
        allowed = {key: _texts(value, key) for key, value in given.items() if value is not None}
        if "state" in allowed:
            allowed["state"] = {check_choice(x, "state", JOB_STATES) for x in allowed["state"]}
        if not isinstance(metadata, Mapping | None):
            raise invalid("metadata", "is not a mapping. Write it like {'task': 'lighting'}.")
        return cls(allowed, {key: str(value) for key, value in (metadata or {}).items()})

    @property
    def names_finished_state(self) -> bool:
        return not self.allowed.get("state", set()).isdisjoint(FINISHED_JOB_STATES)

    def passes(self, job: JobInfo) -> bool:
        return self.metadata.items() <= job.metadata.items() and all(
            getattr(job, key) in values for key, values in self.allowed.items()
        )


def _texts(value: object, key: str) -> set[str]:
    several = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return {check_text(each, key) for each in several}
