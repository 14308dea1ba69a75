"""Packing on Alibaba's cluster-trace-gpu-v2023, by the method of the FGD paper.

    python -m benchmarks.packing TRACE_FOLDER [--seeds 10] [--policy pack]

The folder holds the CSV files of github.com/hkust-adsl/kubernetes-scheduler-simulator.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

FGD_AT_130 = {
    "default": 95.39,
    "gpushare100": 86.90,
    "gpuspec33": 94.55,
    "multigpu50": 97.18,
    "cpu250": 93.41,
}
"""Means of that repository's expected results (Weng et al., USENIX ATC 2023)."""


def simulate(folder: Path, trace: str, policy: str, seed: int) -> dict[str, float]:
    command = [sys.executable, "-m", "cuefarm", "simulate", "--json", "--demand", "1.3"]
    command += ["--hosts", str(folder / "openb_node_list_gpu_node.csv")]
    command += ["--tasks", str(folder / f"openb_pod_list_{trace}.csv")]
    command += ["--policy", policy, "--seed", str(seed)]
    return dict(json.loads(subprocess.check_output(command)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--policy", default="pack")
    parser.add_argument("--trace", choices=FGD_AT_130, action="append", help="Only this one.")
    options = parser.parse_args()
    print("Tasks         at 130%  lowest highest     FGD  difference  at 100%  slowest run")
    for trace in options.trace or FGD_AT_130:
        published = FGD_AT_130[trace]
        runs = [simulate(options.folder, trace, options.policy, n) for n in range(options.seeds)]
        final = [run["gpu_allocated_percent"] for run in runs]
        at_full = statistics.mean(run["gpu_allocated_percent_at_full_demand"] for run in runs)
        mean, slowest = statistics.mean(final), max(run["seconds"] for run in runs)
        print(
            f"{trace:13}{mean:8.2f}{min(final):8.2f}{max(final):8.2f}{published:8.2f}"
            f"{mean - published:+12.2f}{at_full:9.2f}{slowest:11.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
