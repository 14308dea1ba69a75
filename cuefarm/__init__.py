"""Submit renders to a Cuefarm farm, and run the farm.

The names in `__all__` are the public API. Submodules are internal.
"""

import importlib
from typing import TYPE_CHECKING

from cuefarm.authoring.dependency import Dependency, after
from cuefarm.authoring.job import Job, Layer
from cuefarm.authoring.job_file import read_job_file
from cuefarm.errors import (
    Error,
    InvalidInput,
    MistakeWarning,
    NeverFitsWarning,
    NoFrameWarning,
    NotFound,
    PolicyWarning,
    Refused,
    Timeout,
    Unauthorized,
    Unreachable,
)
from cuefarm.model.forecast import Forecast
from cuefarm.model.host_health import HostHealth
from cuefarm.model.pictures import PictureInfo, Thumbnail
from cuefarm.model.records.changes import Changes, FramesInState, JobChanges
from cuefarm.model.records.frames import AttemptInfo, Failure, FrameInfo, LogText, Output
from cuefarm.model.records.hosts import GpuFrame, GpuInfo, GpuReading, HostInfo
from cuefarm.model.records.jobs import (
    DependencyInfo,
    JobDetails,
    JobInfo,
    LayerDetails,
    LayerInfo,
    Wait,
)
from cuefarm.model.records.reports import FarmSample, HistoryEntry, UsageInfo, WasteInfo
from cuefarm.model.records.settings import (
    FarmSettings,
    LimitInfo,
    PoolInfo,
    ServiceInfo,
    ShowInfo,
    TokenInfo,
)
from cuefarm.model.targets import TargetInfo
from cuefarm.model.tasks import Tasks

if TYPE_CHECKING:
    from cuefarm.client.farm import Farm, connect
    from cuefarm.client.handles import Gpu, Host, Limit, Pool, Service, Show, Target
    from cuefarm.client.submitted import SubmittedJob, SubmittedLayer
else:

    def __getattr__(name: str) -> object:
        """Imports the client on first use.

        gRPC is slow to import, and building a job needs none of it.
        """
        for module in ("farm", "handles", "submitted") if name in __all__ else ():
            if found := getattr(importlib.import_module(f"cuefarm.client.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module 'cuefarm' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AttemptInfo",
    "Changes",
    "Dependency",
    "DependencyInfo",
    "Error",
    "Failure",
    "Farm",
    "FarmSample",
    "FarmSettings",
    "Forecast",
    "FrameInfo",
    "FramesInState",
    "Gpu",
    "GpuFrame",
    "GpuInfo",
    "GpuReading",
    "HistoryEntry",
    "Host",
    "HostHealth",
    "HostInfo",
    "InvalidInput",
    "Job",
    "JobChanges",
    "JobDetails",
    "JobInfo",
    "Layer",
    "LayerDetails",
    "LayerInfo",
    "Limit",
    "LimitInfo",
    "LogText",
    "MistakeWarning",
    "NeverFitsWarning",
    "NoFrameWarning",
    "NotFound",
    "Output",
    "PictureInfo",
    "PolicyWarning",
    "Pool",
    "PoolInfo",
    "Refused",
    "Service",
    "ServiceInfo",
    "Show",
    "ShowInfo",
    "SubmittedJob",
    "SubmittedLayer",
    "Target",
    "TargetInfo",
    "Tasks",
    "Thumbnail",
    "Timeout",
    "TokenInfo",
    "Unauthorized",
    "Unreachable",
    "UsageInfo",
    "Wait",
    "WasteInfo",
    "after",
    "connect",
    "read_job_file",
]
