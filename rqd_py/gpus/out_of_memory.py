"""Recognises a frame that failed because it ran out of GPU memory."""

import re

from rqd_py.keeper.messages import Ending
from rqd_py.keeper.notes import NOTE_PREFIX

# These words alone may be about the host's memory, so their line must also name the GPU.
_OUT_OF_MEMORY = re.compile(r"out[ _]of[ _]memory|OutOfMemory", re.IGNORECASE)
_GPU = re.compile(
    r"(?<![a-z])(?i:cuda|vram|optix|jit_malloc)|\bcu[A-Z]|\bHIP\b|\bGPU\d"
    r"|(?<![a-z/])(?i:gpus?)(?![A-Za-z0-9/])"  # and not in the name of a host, a folder or a class
)
_PHRASES = re.compile(
    "|".join(
        [
            r"system is out of GPU",  # Cycles
            r"insufficient VRAM",  # Redshift
            r"cudaErrorMemoryAllocation",  # Karma
            r"CUDA error 2 on device|failed to allocate device memory",  # Octane
            r"\(out-of-mem\)|could not allocate (buffer of size|texture buffer on device)",  # V-Ray
            r"ERROR_OUT_OF_DEVICE_MEMORY",  # Vulkan
        ]
    ),
    re.IGNORECASE,
)


def ran_out_of_gpu_memory(ending: Ending) -> bool:
    """Returns whether a GPU frame's failure is explained by its last lines or its last readings.

    The readings explain no failure that has another reason, such as a timeout.
    """
    if ending.outcome != "failed" or not ending.meter.claims:
        return False
    lines = (ending.log_tail or "").splitlines()
    is_logged = any(_tells_of_it(line) for line in lines if not line.startswith(NOTE_PREFIX))
    return is_logged or (ending.meter.ended_near_cap and not ending.reason)


def _tells_of_it(line: str) -> bool:
    return bool(_PHRASES.search(line) or (_OUT_OF_MEMORY.search(line) and _GPU.search(line)))
