"""Measures frames for each card-hour: with whole cards, with fixed shares, and with auto.

On scripted cards, real processes take turns and so slow each other. Every way of booking gets an
agent and cards of its own, and they run side by side. On a real card, Mitsuba renders too.
"""

import shlex
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import click

import cuefarm
from benchmarks.harness import Bench, bench, until
from rqd_py.gpus import exercise

_CARDS = 2
_FRAME_SECONDS = 3
_AGENT = "--allow-root", "--cores", "64", "--memory", "64G"
"""The frames mostly sleep, so the host can offer cores that it does not have."""
_MITSUBA_FRAMES = 48

_Fields = Mapping[str, Any]


class _Layer(NamedTuple):
    frames: int
    duty: float
    mib: int
    """What it allocates, beside its CUDA context."""
    best_share: str | None
    """The share that someone who knew the duty and the memory would state."""

    def command(self) -> list[str]:
        work = self.duty * _FRAME_SECONDS
        return exercise.command(mib=self.mib, idle=round(_FRAME_SECONDS - work, 3), work=work)


class _Outcome(NamedTuple):
    per_card_hour: float
    dead: int
    repeated: int
    lessons: list[str]


_LIGHT = _Layer(80, 0.2, 2000, "1/6")
_BUSY = _Layer(30, 1, 2000, None)
_NIGHT = [
    _Layer(48, 0.1, 1000, "1/8"),
    _Layer(36, 0.25, 3000, "1/4"),
    _Layer(16, 0.5, 7000, "1/2"),
    _Layer(8, 0.95, 14000, None),
]


def sharing() -> None:
    warnings.simplefilter("ignore", cuefarm.NoFrameWarning)
    whole, auto = {"gpus": 1}, {"gpu_share": "auto"}
    click.echo(f"Scripted cards, {_CARDS} of 24G, and frames of {_FRAME_SECONDS} s")
    for title, layers, shares in (
        ("A layer that is busy a fifth of the time", [_LIGHT], ("1/4", "1/6")),
        ("A layer that is always busy", [_BUSY], ("1/2",)),
        ("A mixed night of four jobs", _NIGHT, ("1/2", "1/4", "1/8")),
    ):
        ways: dict[str, Sequence[_Fields]] = {"whole cards": [whole] * len(layers)}
        ways |= {f"a share of {s}": [_stated(each, s) for each in layers] for s in shares}
        if len(layers) > 1:
            ways["each job's best share"] = [_stated(each, each.best_share) for each in layers]
        ways["auto"] = [auto] * len(layers)
        commands = [{"command": x.command(), "frames": f"1-{x.frames}"} for x in layers]
        jobs = {
            way: [{**a, **b} for a, b in zip(commands, needs, strict=True)]
            for way, needs in ways.items()
        }
        _compare(title, _on_scripted_cards(jobs))
    _growth()
    _on_real_cards()


def _stated(layer: _Layer, share: str | None) -> _Fields:
    """Returns a share with the memory that is really needed, so that no fixed share fails."""
    return {"gpu_share": share, "gpu_memory": f"{layer.mib + 600}M"}


def _growth() -> None:
    def shot(mib: str) -> list[_Fields]:
        program = shlex.join(_LIGHT.command())
        command = f"exec {program} --mib $(({mib}))"
        return [{"command": command, "frames": "1-80", "gpu_share": "auto", "retries": 0}]

    shots = {
        "little by little": shot("2500 + 2500 * {frame} / 80"),
        "at once": shot("{frame} > 40 ? 5000 : 2500"),
    }
    click.echo("Memory that doubles along a shot of 80 frames, with no retries")
    for how, outcome in _on_scripted_cards(shots).items():
        click.echo(f"  {how}: {outcome.dead} frames lost, and {outcome.repeated} run again")
        _say_lessons(outcome)


def _on_scripted_cards(ways: Mapping[str, Sequence[_Fields]]) -> dict[str, _Outcome]:
    from tests.support.nvml import PASS_DRIVER, FakeDriver, compile_library

    with bench() as ours:
        library, own_env = compile_library(ours.folder), ours.env
        for number in range(len(ways)):
            ours.env = own_env | FakeDriver(library, ours.folder / f"cards{number}", _CARDS).env
            _add_agent(ours, f"pool{number}", *PASS_DRIVER)
        until(lambda: len(ours.farm.gpus()) == len(ways) * _CARDS)
        jobs = [_submit(ours, f"pool{n}", layers) for n, layers in enumerate(ways.values())]
        return {way: _outcome(its, _CARDS) for way, its in zip(ways, jobs, strict=True)}


def _on_real_cards() -> None:
    with bench() as ours:
        _add_agent(ours, "real")
        until(ours.farm.hosts)
        if not (cards := ours.farm.gpus()):
            click.echo("This machine has no NVIDIA card, so nothing was measured on a real one.")
            return
        picture = f"{ours.folder}/{{frame}}.png"
        command = [
            sys.executable,
            "-m",
            "cuefarm.cli.demo_scene",
            "{frame}",
            _MITSUBA_FRAMES,
            picture,
        ]

        def run(frames: int, **needs: object) -> _Outcome:
            layer = {"command": command, "frames": f"1-{frames}"} | needs
            return _outcome(_submit(ours, "real", [layer]), len(cards))

        run(1, gpus=1)  # which compiles its kernels
        ways = {
            "whole cards": None,
            "a share of 1/2": "1/2",
            "a share of 1/4": "1/4",
            "auto": "auto",
        }
        count = _MITSUBA_FRAMES * len(cards)
        outcomes = {way: run(count, gpus=1, gpu_share=share) for way, share in ways.items()}
        _compare(f"Mitsuba, on real cards: {len(cards)} of {cards[0].model}", outcomes)


def _add_agent(ours: Bench, pool: str, *options: str) -> None:
    place = "--data", ours.folder / pool, "--name", pool, "--pool", pool
    ours.start("cuefarm", "agent", *place, *_AGENT, *options, stderr=subprocess.DEVNULL)


def _submit(ours: Bench, pool: str, layers: Sequence[_Fields]) -> list[cuefarm.SubmittedJob]:
    """Submits a job for each layer."""
    jobs = []
    for number, fields in enumerate(layers):
        job = cuefarm.Job(f"{pool}-{number}", cwd="/")
        job.add_layer("main", pool=pool, cores=0.5, **fields)
        jobs.append(ours.farm.submit(job))
    return jobs


def _outcome(jobs: Sequence[cuefarm.SubmittedJob], cards: int) -> _Outcome:
    """Counts the cards' time from the first start to the last end, so learning is paid for."""
    infos = [job.wait() for job in jobs]
    attempts = [attempt for job in jobs for attempt in job.attempts()]
    began = min(attempt.started_at for attempt in attempts)
    ended = max(attempt.ended_at or began for attempt in attempts)
    done, dead = (sum(info.frames[state] for info in infos) for state in ("succeeded", "dead"))
    lessons = [layer.gpu_lessons for job in jobs for layer in job.layers() if layer.gpu_lessons]
    hours = cards * (ended - began).total_seconds() / 3600
    return _Outcome(done / hours, dead, len(attempts) - done - dead, lessons)


def _compare(title: str, outcomes: Mapping[str, _Outcome]) -> None:
    click.echo(title)
    for way, each in outcomes.items():
        mishaps = (
            f" ({each.dead} lost, {each.repeated} run again)" if each.dead or each.repeated else ""
        )
        click.echo(f"  {way}: {each.per_card_hour:,.0f} frames a card-hour{mishaps}")
    rates = {way: each.per_card_hour for way, each in outcomes.items()}
    auto = rates.pop("auto")
    click.echo(
        f"  auto is {auto / rates['whole cards']:.2f} times whole cards, and "
        f"{auto / max(rates.values()):.2f} times the best of the others"
    )
    _say_lessons(outcomes["auto"])


def _say_lessons(outcome: _Outcome) -> None:
    for text in outcome.lessons:
        click.echo(f"    {text}")
