"""Submit renders to a Cuefarm farm, and run the farm.

The names in `__all__` are the public API. Submodules are internal.
"""

from cuefarm.client import Farm, SubmittedJob, connect
from cuefarm.errors import (
    Error,
    InvalidInput,
    NotFound,
    Refused,
    Timeout,
    Unauthorized,
    Unreachable,
)
from cuefarm.handles import Gpu, Host, Pool, Service
from cuefarm.job import Job, Layer
from cuefarm.records import FrameInfo, GpuInfo, HostInfo, JobInfo, PoolInfo, ServiceInfo, Wait

__all__ = [
    "Error",
    "Farm",
    "FrameInfo",
    "Gpu",
    "GpuInfo",
    "Host",
    "HostInfo",
    "InvalidInput",
    "Job",
    "JobInfo",
    "Layer",
    "NotFound",
    "Pool",
    "PoolInfo",
    "Refused",
    "Service",
    "ServiceInfo",
    "SubmittedJob",
    "Timeout",
    "Unauthorized",
    "Unreachable",
    "Wait",
    "connect",
]
