"""Reads a simulation's hosts and tasks, in the format of Alibaba's cluster-trace-gpu-v2023."""

import glob
import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from cuebot_py.core.hosts import Card, Host, HostState
from cuebot_py.planning.sheets import Line, read_sheet
from cuebot_py.scheduling.shape import Shape
from cuefarm.errors import InvalidInput
from cuefarm.model.agent_messages import CardOffer
from cuefarm.model.needs import MAX_GPUS
from cuefarm.values.units import MAX_CORES, MAX_MIB, MILLI

_MAX_TASKS = 2_000_000


@dataclass(frozen=True, slots=True)
class Task:
    """A frame that never ends, under the name that public traces give it."""

    name: str
    shape: Shape

    @property
    def gpu_milli(self) -> int:
        return self.shape.gpus * self.shape.gpu_milli


def read_hosts(path: Path) -> list[Host]:
    return list(map(_host, read_sheet(path, ["sn", "cpu_milli", "memory_mib", "gpu", "model"])))


def read_tasks(path: Path) -> list[Task]:
    columns = ["name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"]
    return list(map(_task, read_sheet(path, columns, ["gpu_spec"])))


def at_demand(tasks: list[Task], gpu_milli: float, seed: int) -> list[Task]:
    """Returns the tasks shuffled, and cut short or followed by copies to ask for `gpu_milli`."""
    asked = sum(task.gpu_milli for task in tasks)
    if not (asked and gpu_milli):
        raise InvalidInput("--demand is a ratio of GPUs, and the tasks or the hosts have none.")
    if gpu_milli / asked * len(tasks) > _MAX_TASKS:
        raise InvalidInput(f"--demand would take over {_MAX_TASKS:,} tasks. Give less.")
    rng, copies = random.Random(seed), Counter[str]()
    arrivals = rng.sample(tasks, len(tasks))
    while asked + (task := rng.choice(tasks)).gpu_milli <= gpu_milli:
        copies[task.name] += 1
        arrivals.append(replace(task, name=f"{task.name}#{copies[task.name]}"))
        asked += task.gpu_milli
    while asked > gpu_milli:
        asked -= arrivals.pop().gpu_milli
    return arrivals


def _host(line: Line) -> Host:
    host = Host(line.text("sn"), "", state=HostState.UP)
    host.millicores.offer(line.number("cpu_milli", 1, MAX_CORES * MILLI))
    host.memory_mib.offer(line.number("memory_mib", 1, MAX_MIB))
    for index in range(line.number("gpu", 0, MAX_GPUS)):
        card = Card(str(index))
        card.offer(CardOffer(card.uuid, index, line.cells["model"], memory_mib=0))
        host.cards[card.uuid] = card
    return host


def _task(line: Line) -> Task:
    gpus = line.number("num_gpu", 0, MAX_GPUS)
    models = filter(None, map(str.strip, re.split("[|,;]", line.cells.get("gpu_spec", ""))))
    if not gpus and line.cells["gpu_milli"] and 0 < line.number("gpu_milli", 0, MILLI) < MILLI:
        raise line.fault("gpu_milli asks for a share, and num_gpu for no card. Make num_gpu 1.")
    shape = Shape(
        millicores=line.number("cpu_milli", 0, MAX_CORES * MILLI),
        memory_mib=line.number("memory_mib", 0, MAX_MIB),
        gpus=gpus,
        gpu_milli=line.number("gpu_milli", 1, MILLI) if gpus else MILLI,
        gpu_models=tuple(sorted(set(map(glob.escape, models)))),
    )
    return Task(line.text("name"), shape)
