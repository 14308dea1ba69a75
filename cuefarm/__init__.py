"""Submit renders to a Cuefarm farm, and run the farm.

The names in `__all__` are the public API. Submodules are internal.
"""

from cuefarm.client import Farm, connect
from cuefarm.dependency import Dependency, after
from cuefarm.errors import (
    Error,
    InvalidInput,
    NeverFitsWarning,
    NotFound,
    Refused,
    Timeout,
    Unauthorized,
    Unreachable,
)
from cuefarm.handles import Gpu, Host, Limit, Pool, Service, Show
from cuefarm.job import Job, Layer
from cuefarm.records import (
    Changes,
    DependencyInfo,
    Failure,
    FarmSettings,
    FrameInfo,
    GpuInfo,
    HistoryEntry,
    HostInfo,
    JobInfo,
    LimitInfo,
    PoolInfo,
    ServiceInfo,
    ShowInfo,
    UsageInfo,
    Wait,
)
from cuefarm.submitted import SubmittedJob, SubmittedLayer

__all__ = [
    "Changes",
    "Dependency",
    "DependencyInfo",
    "Error",
    "Failure",
    "Farm",
    "FarmSettings",
    "FrameInfo",
    "Gpu",
    "GpuInfo",
    "HistoryEntry",
    "Host",
    "HostInfo",
    "InvalidInput",
    "Job",
    "JobInfo",
    "Layer",
    "Limit",
    "LimitInfo",
    "NeverFitsWarning",
    "NotFound",
    "Pool",
    "PoolInfo",
    "Refused",
    "Service",
    "ServiceInfo",
    "Show",
    "ShowInfo",
    "SubmittedJob",
    "SubmittedLayer",
    "Timeout",
    "Unauthorized",
    "Unreachable",
    "UsageInfo",
    "Wait",
    "after",
    "connect",
]
