"""Submit renders to a Cuefarm farm, and run the farm.

The names in `__all__` are the public API. Submodules are internal.
"""

from cuefarm.client import Farm, Host, SubmittedJob, connect
from cuefarm.errors import (
    Error,
    InvalidInput,
    NotFound,
    Refused,
    Timeout,
    Unauthorized,
    Unreachable,
)
from cuefarm.job import Job, Layer
from cuefarm.records import FrameInfo, GpuInfo, HostInfo, JobInfo, Wait

__all__ = [
    "Error",
    "Farm",
    "FrameInfo",
    "GpuInfo",
    "Host",
    "HostInfo",
    "InvalidInput",
    "Job",
    "JobInfo",
    "Layer",
    "NotFound",
    "Refused",
    "SubmittedJob",
    "Timeout",
    "Unauthorized",
    "Unreachable",
    "Wait",
    "connect",
]
