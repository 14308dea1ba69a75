"""A connection to a farm."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from typing import Self, TypeVar

from cuefarm.authoring.job import Job, job_spec
from cuefarm.authoring.mistakes import mistakes_in, unknown_attributes
from cuefarm.authoring.owned_folders import handing_over
from cuefarm.client.config import Config, config_text, load_config, write_own_config
from cuefarm.client.connection import Connection
from cuefarm.client.handles import (
    Gpu,
    Host,
    Limit,
    Pool,
    Service,
    Show,
    Target,
    change_settings,
    find_gpu,
    read_history,
)
from cuefarm.client.submitted import SubmittedJob, from_receipt
from cuefarm.errors import LACKS_FEATURE, InvalidInput, MistakeWarning, PolicyWarning, Refused
from cuefarm.model.capabilities import without_wishes
from cuefarm.model.forecast import Forecast, check_what_if
from cuefarm.model.host_health import HostHealth
from cuefarm.model.job_filter import JobFilter
from cuefarm.model.records.changes import Changes
from cuefarm.model.records.hosts import GpuInfo, HostInfo
from cuefarm.model.records.jobs import JobInfo, Wait
from cuefarm.model.records.reports import FarmSample, HistoryEntry, UsageInfo, WasteInfo
from cuefarm.model.records.settings import (
    FarmSettings,
    LimitInfo,
    PoolInfo,
    ServiceInfo,
    ShowInfo,
    TokenInfo,
)
from cuefarm.model.route import Route
from cuefarm.model.settings import FARM
from cuefarm.model.spec import JobSpec
from cuefarm.model.spec_checks import check_job
from cuefarm.model.targets import TargetInfo
from cuefarm.model.tokens import check_grant, check_pool, digest_of, new_token
from cuefarm.values.checks import check_name, check_seconds, check_text, check_whole, text_list
from cuefarm.wire import farm_pb2 as pb
from cuefarm.wire.codec import decode, encode
from cuefarm.wire.transport import MAX_REQUEST_BYTES

_T = TypeVar("_T")


def connect(
    address: str | None = None,
    token: str | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
) -> "Farm":
    """Connects to the farm, or raises `Unreachable` after `timeout` seconds.

    By default that is 3, or 20 if a dispatcher says that it is starting or standing by.

    What is not given comes from CUEFARM_ADDRESS and CUEFARM_TOKEN, then from a client.toml: the
    one named by `config` or CUEFARM_CONFIG, the user's own, or the local farm's. `address`
    may list several dispatchers, with commas.
    """
    connection = Connection(load_config(address, token, Path(config) if config else None))
    try:
        connection.greet(None if timeout is None else check_seconds(timeout, "timeout"))
    except BaseException:
        connection.close()
        raise
    return Farm(connection)


class Farm:
    """A running farm, as `connect` returns it.

    Its calls ride out a failover, or a short restart of the dispatcher.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._stub = connection.stub

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def address(self) -> str:
        return self._connection.address

    def remember(self) -> Path:
        """Makes this the farm that the user's programs find. Returns the file that says so."""
        return write_own_config(self._connection.config)

    def submit(self, job: Job) -> SubmittedJob:
        """Submits a job, which is stored when this returns.

        A layer that no host could run gives a warning, and so does a likely mistake.
        """
        return submit_spec(self, _spec_of(job))

    def check(self, job: Job) -> list[Wait]:
        """Returns what a job's layers would wait for.

        It raises what `submit` would, and stores nothing. What the farm's house rules would change
        is given as a `PolicyWarning`.
        """
        return check_spec(self, _spec_of(job))

    def job(self, id_or_name: str) -> SubmittedJob:
        """Finds a job by its name or id.

        A name means the one unfinished job that has it, else the newest.
        """
        request = pb.JobRequest(job=check_text(id_or_name, "job"))
        found = self._connection.call(self._stub.GetJob, request)
        return SubmittedJob(self._connection, found.id, found.name)

    def jobs(
        self,
        *,
        all: bool = False,
        finished_since: datetime | None = None,
        user: str | Iterable[str] | None = None,
        show: str | Iterable[str] | None = None,
        shot: str | Iterable[str] | None = None,
        state: str | Iterable[str] | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> list[JobInfo]:
        """Lists the unfinished jobs, oldest first, with all the others or those that finished
        lately.

        A job must pass each filter. A list is met by any of its items, and `metadata` by all.
        """
        since = _seconds(finished_since, "finished_since")
        wanted = JobFilter.of(metadata, user=user, show=show, shot=shot, state=state)
        all = all or (since is None and wanted.names_finished_state)
        request = pb.ListJobsRequest(include_finished=all, finished_since=since)
        return [
            *filter(wanted.passes, self._connection.listing(self._stub.ListJobs, request, JobInfo))
        ]

    def host(self, name: str) -> "Host":
        host = Host(self._connection, check_text(name, "host"))
        host.info()  # raises NotFound here, rather than at first use
        return host

    def hosts(self) -> list[HostInfo]:
        return self._connection.listing(self._stub.ListHosts, pb.ListHostsRequest(), HostInfo)

    def gpus(self) -> list[GpuInfo]:
        return self._connection.listing(self._stub.ListGpus, pb.ListHostsRequest(), GpuInfo)

    def gpu(self, uuid_or_host: str, index: int | None = None) -> Gpu:
        """Finds a card, by its UUID or by its host and its index there."""
        index = None if index is None else check_whole(index, "index", 0, 10**6)
        found = find_gpu(self._connection, check_text(uuid_or_host, "gpu"), index)
        return Gpu(self._connection, found.uuid)

    def pool(self, name: str) -> Pool:
        """Returns a pool. It need not exist yet: `set` makes it."""
        return Pool(self._connection, check_name(name, "pool"))

    def pools(self) -> list[PoolInfo]:
        return self._connection.listing(self._stub.ListPools, pb.Empty(), PoolInfo)

    def service(self, name: str) -> Service:
        """Returns a service. It need not exist yet: `set` makes it."""
        return Service(self._connection, check_name(name, "service"))

    def services(self) -> list[ServiceInfo]:
        return self._connection.listing(self._stub.ListServices, pb.Empty(), ServiceInfo)

    def show(self, name: str) -> Show:
        """Returns a show. It need not exist yet: `set` makes it."""
        return Show(self._connection, check_name(name, "show"))

    def shows(self) -> list[ShowInfo]:
        return self._connection.listing(self._stub.ListShows, pb.Empty(), ShowInfo)

    def limit(self, name: str) -> Limit:
        """Returns a limit. It need not exist yet: `set` makes it."""
        return Limit(self._connection, check_name(name, "limit"))

    def limits(self) -> list[LimitInfo]:
        return self._connection.listing(self._stub.ListLimits, pb.Empty(), LimitInfo)

    def target(self, name: str) -> Target:
        """Returns a target of notifications. It need not exist yet: `set` makes it."""
        return Target(self._connection, check_name(name, "target"))

    def targets(self) -> list[TargetInfo]:
        return self._connection.listing(self._stub.ListTargets, pb.Empty(), TargetInfo)

    def settings(self) -> FarmSettings:
        return decode(self._connection.call(self._stub.GetSettings, pb.Empty()), FarmSettings)

    def configure(self, **settings: object) -> None:
        """Takes the options of `cuefarm settings`. None restores a default."""
        change_settings(self._connection, FARM, FARM, settings)

    def create_token(
        self,
        name: str,
        role: str,
        *,
        user: str | None = None,
        host: str | None = None,
        pool: str | None = None,
    ) -> str:
        """Returns the text of a client.toml. The token is in it, and cannot be had again.

        A person's token acts as `user`, and an agent's joins as `host`, which may hold *. Both
        default to `name`. An artist may take `host` back from the farm. With `pool`, an agent's
        hosts are in that pool, whatever they ask for.
        """
        name, role, user, host = check_grant(name, role, user, host)
        pool = check_pool(role, pool)
        route = decode(self._connection.call(self._stub.GetRoute, pb.Empty()), Route)
        request = pb.CreateTokenRequest(name=name, role=role, user=user, host=host, pool=pool)
        request.digest = digest_of(token := new_token())
        self._connection.command(self._stub.CreateToken, request)
        if pool and not any(t.name == name and t.pool and not t.revoked_at for t in self.tokens()):
            self.revoke_token(name)
            raise Refused("This dispatcher is too old to bind a token to a pool. Upgrade it.")
        return config_text(Config(route, token))

    def web(self, job: str | SubmittedJob | None = None) -> str:
        """Returns a link that signs one browser in to the farm's page, with this token's rights.

        It works once, within ten minutes, and leads to the job if one is given.
        """
        named = job.id if isinstance(job, SubmittedJob) else job
        request = pb.SignInLinkRequest(job=None if named is None else check_text(named, "job"))
        return self._connection.call(self._stub.CreateSignInLink, request).address

    def revoke_token(self, name: str) -> None:
        """Revokes a token. Its calls fail from now on, and its open streams end."""
        request = pb.RevokeTokenRequest(name=check_text(name, "name"))
        self._connection.command(self._stub.RevokeToken, request)

    def tokens(self) -> list[TokenInfo]:
        """Lists the tokens, oldest first, with those that were revoked."""
        return self._connection.listing(self._stub.ListTokens, pb.Empty(), TokenInfo)

    def history(self, count: int = 100) -> list[HistoryEntry]:
        """Lists the newest commands, comments and events, oldest first."""
        return read_history(self._connection, count)

    def usage(
        self,
        by: str | Iterable[str] = ("show", "user", "day"),
        *,
        since: date | str | None = None,
        until: date | str | None = None,
    ) -> list[UsageInfo]:
        """Core-hours and GPU-hours. Days are in UTC, and both ends count."""
        request = pb.ListUsageRequest(by=text_list(by, "by"), since=_day(since), until=_day(until))
        return self._connection.listing(self._stub.ListUsage, request, UsageInfo)

    def waste(self, by: str = "layer", *, since: date | str | None = None) -> list[WasteInfo]:
        """Ranks layers, jobs, users or shows by the GPU-hours that they booked and left unused."""
        request = pb.ListWasteRequest(by=check_text(by, "by"), since=_day(since))
        return self._connection.listing(self._stub.ListWaste, request, WasteInfo)

    def host_health(self) -> list[HostHealth]:
        """Compares the failures and the speed of each host that has lately run frames."""
        return self._connection.listing(self._stub.ListHostHealth, pb.Empty(), HostHealth)

    def forecast(
        self,
        job: "str | SubmittedJob | None" = None,
        *,
        priority: int | None = None,
        add_hosts: int | None = None,
    ) -> list[Forecast]:
        """Says when the unfinished jobs, or one of them, should finish.

        With another `priority` for the job or with more hosts, it lists all jobs as they would
        then finish, and changes nothing.
        """
        if job is not None:
            job = job.id if isinstance(job, SubmittedJob) else check_text(job, "job")
        check_what_if(job, priority, add_hosts)
        request = pb.ListForecastsRequest(job=job, priority=priority, add_hosts=add_hosts)
        return self._connection.listing(self._stub.ListForecasts, request, Forecast)

    def samples(self, after: datetime | None = None) -> list[FarmSample]:
        """Lists utilisation and queue, every 5 seconds for the last 12 hours."""
        request = pb.ListSamplesRequest(after=_seconds(after, "after"))
        return self._connection.listing(self._stub.ListSamples, request, FarmSample)

    def watch(self, *, readings: bool = False, reconnect: bool = True) -> Iterator[Changes]:
        """Yields a snapshot, and then what changes, for ever.

        `readings` adds the cards', and yields at least once a second. An outage ends in a new
        snapshot, or without `reconnect` raises `Unreachable`.
        """
        request = pb.WatchRequest(readings=bool(readings))
        for message in self._connection.follow(self._stub.Watch, request, reconnect):
            request.after_entry = message.last_entry
            yield decode(message, Changes)


def _seconds(moment: datetime | None, field: str) -> float | None:
    if moment is not None and not isinstance(moment, datetime):
        raise InvalidInput(f"{field} {moment!r} is not a time. Give a datetime.")
    return None if moment is None else moment.timestamp()


def submit_spec(farm: Farm, spec: JobSpec) -> SubmittedJob:
    with handing_over(spec.owned_folders):
        receipt = _offer(
            spec, lambda request: farm._connection.command(farm._stub.SubmitJob, request)
        )
    return from_receipt(farm._connection, receipt, spec.name, depth=2)


def check_spec(farm: Farm, spec: JobSpec) -> list[Wait]:
    reply = _offer(spec, lambda request: farm._connection.call(farm._stub.CheckJob, request))
    if reply.policy_changes:
        warnings.warn(reply.policy_changes, PolicyWarning, stacklevel=3)
    return [decode(item, Wait) for item in reply.items]


def _offer(spec: JobSpec, send: Callable[[pb.SubmitJobRequest], _T]) -> _T:
    """Sends a job. A wish to be warned of bad pictures does not keep it from an older server."""
    try:
        return send(_submission(spec))
    except Refused as refusal:
        if str(refusal) != LACKS_FEATURE or all(x.check_pictures != "warn" for x in spec.layers):
            raise
    reply = send(_submission(replace(spec, layers=tuple(map(without_wishes, spec.layers)))))
    message = "Its pictures will not be checked, since the server is too old for that. Upgrade it."
    warnings.warn(message, MistakeWarning, stacklevel=4)
    return reply


def _spec_of(job: Job) -> JobSpec:
    if not isinstance(job, Job):
        raise InvalidInput(f"{job!r} is not a job. Make one with cuefarm.Job().")
    spec = job_spec(job)
    for message in (*unknown_attributes(job), *mistakes_in(spec)):
        warnings.warn(message, MistakeWarning, stacklevel=3)
    return spec


def _submission(spec: JobSpec) -> pb.SubmitJobRequest:
    check_job(spec)
    request = pb.SubmitJobRequest(job=encode(spec, pb.JobSpec))
    if request.ByteSize() > MAX_REQUEST_BYTES:
        raise InvalidInput(f"job {spec.name!r} is over {MAX_REQUEST_BYTES >> 20} MiB. Split it.")
    return request


def _day(day: date | str | None) -> str | None:
    return None if day is None else check_text(str(day), "day")
