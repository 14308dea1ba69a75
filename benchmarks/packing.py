"""Measures packing on Alibaba's cluster-trace-gpu-v2023, by the method of the FGD paper.

    python -m benchmarks.packing TRACE_FOLDER [--seeds 10] [--policy pack]

The folder holds the CSV files of github.com/hkust-adsl/kubernetes-scheduler-simulator.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.plots import Curve, draw_packing
from cuebot_py.planning.replay import replay
from cuebot_py.planning.simulate import fill_curve
from cuebot_py.planning.workload import at_demand, read_hosts, read_tasks
from cuefarm.model.settings import parse_pool
from cuefarm.values.units import MILLI

_HOSTS = "openb_node_list_gpu_node.csv"
_DEMANDS = 100, 130
FGD = {
    "default": (95.23, 95.39),
    "gpushare100": (86.64, 86.90),
    "gpuspec33": (87.84, 94.55),
    "multigpu50": (97.09, 97.18),
    "cpu250": (93.20, 93.41),
}
"""The percentages of GPUs that FGD allocates on each trace, at each of `_DEMANDS`.

They are means of that repository's expected results (Weng et al., USENIX ATC 2023).
"""


def simulate(folder: Path, trace: str, policy: str, seed: int) -> dict[str, float]:
    command = [sys.executable, "-m", "cuefarm", "simulate", "--json", "--demand", "1.3"]
    command += ["--hosts", str(folder / _HOSTS), "--tasks", str(_tasks(folder, trace))]
    command += ["--policy", policy, "--seed", str(seed)]
    return dict(json.loads(subprocess.check_output(command)))


def _tasks(folder: Path, trace: str) -> Path:
    return folder / f"openb_pod_list_{trace}.csv"


def _first_curve(folder: Path, trace: str, policy: str) -> Curve:
    farm = read_hosts(folder / _HOSTS)
    capacity = sum(len(host.cards) for host in farm) * MILLI
    work = at_demand(read_tasks(_tasks(folder, trace)), 1.3 * capacity, 0)
    return fill_curve(replay(farm, work, parse_pool("simulated", {"policy": policy})), capacity)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--policy", default="pack")
    parser.add_argument("--trace", choices=FGD, action="append", help="Only this one.")
    options = parser.parse_args()
    print("Tasks         at 130%  lowest highest     FGD  difference  at 100%     FGD  slowest run")
    traces = options.trace or FGD
    for trace in traces:
        published_at_full, published = FGD[trace]
        runs = [simulate(options.folder, trace, options.policy, n) for n in range(options.seeds)]
        final = [run["gpu_allocated_percent"] for run in runs]
        at_full = statistics.mean(run["gpu_allocated_percent_at_full_demand"] for run in runs)
        mean, slowest = statistics.mean(final), max(run["seconds"] for run in runs)
        print(
            f"{trace:13}{mean:8.2f}{min(final):8.2f}{max(final):8.2f}{published:8.2f}"
            f"{mean - published:+12.2f}{at_full:9.2f}{published_at_full:8.2f}{slowest:11.1f} s",
            flush=True,
        )
    curves = {trace: _first_curve(options.folder, trace, options.policy) for trace in traces}
    draw_packing(curves, {trace: (_DEMANDS, FGD[trace]) for trace in traces})


if __name__ == "__main__":
    main()
