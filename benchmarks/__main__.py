"""Runs the benchmarks: all of them, or those that are named."""

import functools
from collections.abc import Callable

import click

from benchmarks import (
    forecast,
    full_farm,
    one_host,
    pages,
    parking,
    pictures,
    sharing,
    sizes,
    stalls,
    throughput,
    warm,
)

_BENCHMARKS: dict[str, Callable[[], None]] = {
    "peers": one_host.against_peers,
    "rest": one_host.at_rest,
    "throughput": throughput.against_both,
    "full": functools.partial(full_farm.full_farm, 5000),
    "largest": functools.partial(full_farm.with_long_frames, 10_000),
    "scaling": throughput.ten_times,
    "drift": throughput.drift,
    "sharing": sharing.sharing,
    "parking": parking.parking,
    "warm": warm.warm,
    "pictures": pictures.pictures,
    "forecast": forecast.forecast,
    "pages": pages.with_open_pages,
    "stalls": stalls.stalls,
    "sizes": sizes.by_farm_size,
}
_PARTS: dict[str, Callable[[], None]] = {
    "release": throughput.against_the_release,
    "nights": forecast.on_made_up_nights,
    "sleepers": forecast.on_real_processes,
    "large-forecast": forecast.on_a_large_farm,
}
"""Each is in one of the above, so it runs alone only when it is named."""


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*_BENCHMARKS, *_PARTS]))
def main(names: tuple[str, ...]) -> None:
    for name in names or _BENCHMARKS:
        (_BENCHMARKS | _PARTS)[name]()


if __name__ == "__main__":
    main()
