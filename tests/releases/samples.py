"""A job with every field, and settings with every key. A release gets those that it knows.

When a field or an option is added, a test asks for it here. So a new release needs nothing more.
"""

import getpass
import json

import yaml

NOTE = 'echo "$PWD $FROM_JOB $FROM_LAYER" > ran'

TYPED_BY_HAND = """\
$schema: job.schema.json
name: typed
Shot: 010
paused: yes
x-gpu: &gpu {frames: 1001 \N{EN DASH} 1004, gpuMemory: "1,5 GB", timeout: 1:30:00}
layers:
  - <<: *gpu
    name: key
    command: [echo, key, "{frame:04}"]
    gpu-share: 1/3
    pool: none
  - <<: *gpu
    name: no
    frames: [0100, 1002]
    memory:
    command: |
      echo fill '#IFRAME#'
      echo done
    after: key
"""


def every_job_field(folder):
    """The layer `note` can run on any host, once the job `earlier` has ended."""
    beauty = {
        "name": "beauty",
        "command": ["render", "-s", "{start}", "-e", "{end}", "décor.blend"],
        "frames": "1001-1020x2",
        "chunk": 2,
        "cores": 2.5,
        "memory": "16G",
        "gpus": 2,
        "gpu_share": 0.5,
        "gpu_memory": "10G",
        "gpu_model": ["*A100*", "RTX*"],
        "gpu_link": "nvlink",
        "pool": "default",
        "tags": ["linux", "houdini|maya"],
        "limits": ["nuke"],
        "retries": 5,
        "timeout": "1h30m",
        "log_timeout": "10m",
        "on_lost": "hold",
        "parkable": False,
        "outputs": ["beauty.{frame:04}.exr"],
        "fresh_outputs": True,
        "check_pictures": "fail",
        "skip_existing": True,
        "progress_pattern": r"Sample (\d+)/(\d+)",
        "fail_pattern": "^ERROR",
        "setup": "serve & echo PORT=8000 > $CUE_ENV",
        "teardown": ["serve", "--stop"],
        "order": "preview",
    }
    denoise = {
        "name": "denoise",
        "command": "denoise {frame}",
        "frames": [1001, 1003, 1005],
        "service": "redshift",
        "units": 2,
        "sequential": True,
        "follow_retries": True,
        "os": "any",
        "wrapper": ["rez-env", "oidn", "--"],
        "sweep": {"eye": ["L"]},
        "after": [
            {"layer": "beauty", "when": "each_frame", "offset": 2, "on": "any"},
            {"job": "earlier", "layer": "main", "frame": "1", "frames": "1003"},
        ],
    }
    note = {
        "name": "note",
        "command": NOTE,
        "env": {"FROM_LAYER": "l"},
        "outputs": ["never-written"],
        "check_outputs": True,
        "retries": 0,
    }
    return {
        "name": "filed",
        "show": "dune",
        "shot": "010",
        "priority": 70,
        "paused": True,
        "env": {"FROM_JOB": "j"},
        "cwd": str(folder),
        "user": getpass.getuser(),
        "max_cores": 40,
        "max_gpus": 3.5,
        "rush": True,
        "auto_eat": True,
        "metadata": {"task": "lighting"},
        "start_at": "now",
        "due": "+8h",
        "notify": [],
        "after": ["earlier"],
        "layers": [beauty, denoise, note],
    }


def every_server_setting(database):
    return {
        "data": "server",
        "listen": "127.0.0.1:0",
        "database": database,
        "advertise": "127.0.0.1",
        "tls_cert": "certificate.pem",
        "tls_key": "key.pem",
        "tls_ca": "certificate.pem",
        "plaintext": False,
        "metrics": "127.0.0.1:0",
        "opencue": "127.0.0.1:0",
        "opencue_role": "viewer",
        "opencue_allow": ["127.0.0.0/8"],
        "opencue_rqd_logs": "rqd-logs",
        "opencue_rqd_port": 18444,
        "http": "127.0.0.1:0",
        "http_url": "https://farm.example/cuefarm",
        "providers": "providers.toml",
        "policy": "rules.py",
        "free_seats": ["nuke=echo 1"],
        "free_seats_every": "1m",
        "max_rate": 500,
        "max_watchers": 50,
        "log_format": "json",
    }


PROVIDER = {"max_hosts": 1, "cores": 8, "memory": "30G", "start": ["true"], "stop": ["true"]}
AGENT_SETTINGS = {
    "data": "agent",
    "name": "desk",
    "cores": 6,
    "memory": "12G",
    "pool": "night",
    "tags": ["linux", "houdini"],
    "allow_root": True,
    "pass_env": ["OCIO_*"],
    "log_root": "frame-logs",
    "log_limit": "10M",
    "picture_timeout": "5m",
    "picture_memory": "4G",
    "kill_grace": 0.5,
    "report_interval": 0.2,
    "no_cgroups": True,
    "serious_xids": [48, 79],
    "deny_other_gpus": False,
    "skip_corrupt_state": True,
    "map_path": ["/show=/mnt/show"],
    "exit_when_idle": "1h",
    "umask": "002",
    "thread_env": ["OMP_NUM_THREADS"],
    "frame_tmp": "frame-tmp",
    "log_format": "json",
}
DECLARED_CARDS = {
    "gpus": "RTX 4090:24G*2",
    "gpu_variable": "HIP_VISIBLE_DEVICES",
    "owner_hours": ["Mon-Fri 9:00-18:30"],
    "owner_gpu": [1],
    "park_for_owner": True,
}
MEASURED_CARDS = {"rdma_nics": ["mlx5_*"], "owner_idle": "15m", "cap_gpu_memory": True}
"""An agent takes these or `DECLARED_CARDS`, and not both."""


def only(keys, mapping):
    return {key: value for key, value in mapping.items() if key in keys}


def toml_text(mapping):
    return "".join(f"{key} = {_toml_value(value)}\n" for key, value in mapping.items())


def _toml_value(value):
    if isinstance(value, dict):
        return f"{{{', '.join(toml_text(value).splitlines())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False)


WRITERS = {"yaml": yaml.safe_dump, "json": json.dumps, "toml": toml_text}
