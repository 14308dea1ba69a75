"""Joins simulated hosts to the configured farm, each on a connection of its own.

python -m rqd_py.simulated --group sim-rtx 20 32 128G 'RTX 4090:24G*4'
"""

import asyncio
import gc
from collections.abc import Iterator
from dataclasses import replace

import click

from cuefarm.client.config import Config, load_config
from cuefarm.model.agent_messages import Inventory
from cuefarm.model.declared_cards import parse_cards
from cuefarm.values.units import parse_cores, parse_size
from rqd_py.simulated.host import SimulatedHost

LABEL = "simulated"
"""The name of the simulated hosts' pool, and of their tag."""

_JOIN_PAUSE_SECONDS = 0.003
_LOGS_KEPT = 10_000
"""How many logs of ended frames each group of hosts keeps."""

_Group = tuple[str, int, str, str, str]


@click.command()
@click.option(
    "--group",
    "groups",
    metavar="PREFIX COUNT CORES MEMORY GPUS",
    type=(str, int, str, str, str),
    multiple=True,
    required=True,
)
@click.option("--report-interval", metavar="SECONDS", type=float, default=10.0)
@click.option("--slow", metavar="HOST", help="A host that takes three times as long.")
@click.option("--capping", metavar="PREFIX", help="A group that says that it caps shares.")
def main(
    groups: tuple[_Group, ...], report_interval: float, slow: str | None, capping: str | None
) -> None:
    async def run() -> None:
        config = load_config()
        async with asyncio.TaskGroup() as tasks:
            for host in (host for group in groups for host in _hosts(group, config, slow, capping)):
                tasks.create_task(host.run(report_interval))
                await asyncio.sleep(_JOIN_PAUSE_SECONDS)

    gc.set_threshold(20_000, 10, 1000)  # a pause would make every host report at once
    asyncio.run(run())


def _hosts(
    group: _Group, config: Config, slow: str | None, capping: str | None
) -> Iterator[SimulatedHost]:
    prefix, count, cores, memory, gpus = group
    cap_method = "cgroup" if prefix == capping else None
    for number in range(1, count + 1):
        name = f"{prefix}-{number:0{max(len(str(count)), 2)}}"
        cards = tuple(
            replace(
                card,
                uuid=f"SIM-{name}-{card.index}",
                model=f"Simulated {card.model}",
                declared=False,
            )
            for card in parse_cards(gpus, name)
        )
        sizes = parse_cores(cores), parse_size(memory, "memory")
        yield SimulatedHost(
            name,
            Inventory(*sizes, (LABEL,), cards, "/simulated", LABEL, cap_method=cap_method),
            config,
            _LOGS_KEPT // count,
            3 if name == slow else 1,
        )


if __name__ == "__main__":
    main()
