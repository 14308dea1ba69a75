"""Who may make which call. A call that has no rule here is refused to everyone."""

import fnmatch
import functools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from cuefarm.errors import Forbidden
from cuefarm.model.records.jobs import JobInfo
from cuefarm.model.records.settings import TokenInfo
from cuefarm.model.spec import JobSpec
from cuefarm.model.tokens import ROLES
from cuefarm.values.checks import text_list

_P = ParamSpec("_P")
_T = TypeVar("_T")

_ADMINS = ("admin",)
_WRANGLERS = ("wrangler", *_ADMINS)
_ARTISTS = ("artist", *_WRANGLERS)
_VIEWERS = ("viewer", *_ARTISTS)

_CALLS = {
    ROLES: "Ping ListHosts ListGpus",  # an agent is shown only its own, for `cuefarm doctor`
    _VIEWERS: """
        GetJob WatchJob ExplainJob Watch WatchFrames GetSettings ListDependencies ListFailures
        ListHistory ListUsage ListShows ListLimits ListJobs ListFrames ListLayers ListAttempts
        ListHostAttempts ListOutputs ListReadings ListSamples ListPools ListServices ReadLog
        ListWaste ListTargets ListPictures ListThumbnails ListForecasts Search GetJobDetails
        ListHostHealth CreateSignInLink
    """,
    # An artist's are confined, by `Caller`, to their own jobs and their own workstation.
    _ARTISTS: """
        SubmitJob CheckJob PauseJob KillFrames RetryFrames EatFrames MarkFramesDone EditJob
        ResubmitJob AddOutput AddDependencies ReleaseDependency Comment ReclaimHost ParkFrames
        UnparkFrames
    """,
    _WRANGLERS: """
        QuarantineHost ClearHost RemoveHost LockHost LockGpu ClearGpu ChangeSettings DeleteSettings
    """,
    _ADMINS: "CreateToken RevokeToken ListTokens GetRoute TestTarget",
    ("agent", *_ADMINS): "Join",
}
_ROLES_FOR = {call: roles for roles, calls in _CALLS.items() for call in calls.split()}
ADMIN_SETTINGS = ("webhook", "retention", "wrapper")
"""The first sends the farm's news elsewhere, the second deletes, and the third runs as any user."""


@dataclass(frozen=True, slots=True)
class Caller:
    """Who is making a call: their token, and the login that they give."""

    digest: str
    token: TokenInfo
    login: str
    """On the caller's own word."""
    session: str | None = None
    """The digest of the web page's session, if it bears that and not the token itself."""

    @property
    def name(self) -> str:
        return self.token.user or self.login or self.token.name

    @property
    def confined_to(self) -> str | None:
        """The one owner whose jobs it may change."""
        return self.token.user if self.token.role == "artist" else None

    def may_see(self, host: str) -> bool:
        return self.token.role != "agent" or self._has(host)

    def may_see_variables(self, owner: str | None) -> bool:
        """Returns whether it may read the values in a job's environment, which may be secrets."""
        role, user = self.token.role, self.token.user
        return role == "admin" or (role in _ARTISTS and user is not None and user == owner)

    def may_call(self, call: str) -> bool:
        return self.token.role in _ROLES_FOR.get(call, ())

    def require_call(self, call: str) -> None:
        if not self.may_call(call):
            roles = " or ".join(_ROLES_FOR.get(call, ()))
            raise self._refusal(f"do this ({call})", f"That takes the role {roles}.")

    def require_admin(self, deed: str) -> None:
        if self.token.role != "admin":
            raise self._refusal(deed, "Ask an admin.")

    def require_own_job(self, owner: str | None) -> None:
        if self.confined_to not in (None, owner):
            raise self._refusal(f"change a job of {owner}", "Ask them, or a wrangler.")

    def require_owner(self, owner: str | None, key: str) -> None:
        """Refuses a change to what a job runs, which it does with its owner's rights."""
        if self.token.role != "admin" and self.token.user not in (None, owner):
            raise self._refusal(f"change the {key} of a job of {owner}", "Ask them.", key)

    def require_no_advantage(self, job: JobSpec | JobInfo, highest_priority: int) -> None:
        """Refuses a job that would go before those of the highest priority allowed."""
        if isinstance(job, JobSpec):
            min_cores, min_gpus = bool(job.min_millicores), bool(job.min_gpu_milli)
        else:
            min_cores, min_gpus = bool(job.min_cores), bool(job.min_gpus)
        for field, is_asked, what in (
            ("priority", job.priority > highest_priority, f"priority {job.priority}"),
            ("rush", job.rush, "rush"),
            ("min_cores", min_cores, "min_cores"),
            ("min_gpus", min_gpus, "min_gpus"),
        ):
            if is_asked:
                remedy = (
                    f"The farm's artist_priority allows a priority of up to {highest_priority}, "
                    "and no rush or minimum. Keep within that, or ask a wrangler."
                )
                raise self._refusal(f"give a job {what}", remedy, field)

    def require_own_host(self, host: str) -> None:
        pattern = self.token.host
        if self.token.role not in _WRANGLERS and not self._has(host):
            has = f"It is for {pattern!r}. " if pattern else ""
            raise self._refusal(f"act for host {host!r}", f"{has}Ask for one made with --host.")

    def owner_for(self, named: str) -> str:
        """Returns who owns a job that this caller submits.

        A client names its own login by default, which need not be the one on the farm.
        """
        if self.token.user and named not in (self.token.user, self.login):
            raise self._refusal(f"submit as {named}", "Drop the job's user.")
        return self.token.user or named

    def _has(self, host: str) -> bool:
        return any(fnmatch.fnmatchcase(host, each) for each in text_list(self.token.host, "host"))

    def _refusal(self, deed: str, remedy: str, field: str | None = None) -> Forbidden:
        token = self.token
        return Forbidden(
            f"The {token.role} token {token.name!r} may not {deed}. {remedy}", field=field
        )


CALLER: ContextVar[Caller] = ContextVar("caller")
"""Whose call is being served. The transport sets it, and without it the service does nothing."""


def checked_as(call: str) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Makes a method of the service refuse any caller whose role may not make this call."""

    def decorate(method: Callable[_P, _T]) -> Callable[_P, _T]:
        @functools.wraps(method)
        def checked(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            CALLER.get().require_call(call)
            return method(*args, **kwargs)

        return checked

    return decorate
