"""The further variables and log name that a frame of an OpenCue job gets, for its wrappers."""

from cuebot_py.core.jobs import Attempt
from cuefarm.opencue.names import frame_name, log_file, part_id


def log_link(attempt: Attempt) -> str:
    """Returns the name by which OpenCue knows the frame's newest log, in the same folder."""
    layer = attempt.layer
    return log_file(layer.job.spec.name, frame_name(attempt.frame, layer.spec.name))


def opencue_variables(attempt: Attempt) -> tuple[dict[str, str], dict[str, str]]:
    """Returns the variables that the job may override, as it may RQD's, and those it may not."""
    layer, job = attempt.layer, attempt.layer.job
    frame = frame_name(attempt.frame, layer.spec.name)
    folder = f"{attempt.log_root}/{attempt.log_name.rpartition('/')[0]}"
    of_host = {
        "show": job.spec.show,
        "shot": job.spec.shot or "",
        "jobid": job.spec.name,
        "jobhost": attempt.host.name,
        "frame": frame,
        "zframe": frame,
        "logfile": log_link(attempt),
        "mcp": "1",
        "maxframetime": "0",
        "minspace": "200",
        "SP_NOMYCSHRC": "1",
        "TERM": "unknown",
    }
    return of_host, {
        "CUE3": "1",
        "CUE_RANGE": layer.spec.frames,
        "CUE_CHUNK": str(layer.spec.chunk),
        "CUE_FRAME": frame,
        "CUE_LAYER_ID": part_id(job.id, layer.index),
        "CUE_FRAME_ID": part_id(job.id, layer.index, attempt.position),
        "CUE_LOG_PATH": folder,
    }
