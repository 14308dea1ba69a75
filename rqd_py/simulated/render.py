"""A pretended render: how long it takes, what it uses, what it logs and how it ends.

The layer's environment is its script.

SIM_SECONDS     the usual time of a frame; a few take far longer
SIM_MEMORY_MIB  what it needs, and fails without
SIM_FAIL_EVERY  each frame whose number this divides fails, saying SIM_ERROR
SIM_BLACK       the frame whose picture is black at its first attempt
SIM_GPU         `idle` never uses its card, `light` uses little of it, `stray` also uses one that it
                did not book, and `break` makes its card report a fault
"""

import random
from dataclasses import dataclass, field

from cuefarm.model.agent_messages import Launch, Outcome, Result, Usage

_TILES = 40
_LIGHT_MIB = 2500
_OUTLIER_CHANCE = 0.02


@dataclass(slots=True)
class Render:
    """One pretended attempt, whose time, memory and failure are settled when it starts."""

    launch: Launch
    started_at: float
    """When it would have started, had it never been parked."""
    slowness: float = 1
    """Its host's."""
    seconds: float = field(init=False)
    memory_mib: int = field(init=False)
    error: str | None = None
    ended_at: float | None = None
    parked_at: float | None = None
    notes: list[tuple[float, str]] = field(default_factory=list)
    """The keeper's lines in its log, each with how long it had run by then."""

    def __post_init__(self) -> None:
        env, booked = self.launch.env, self.launch.memory_mib
        luck = random.Random(self.launch.attempt_id)
        outlier = 3 if luck.random() < _OUTLIER_CHANCE else 1
        self.seconds = float(env.get("SIM_SECONDS", 10)) * luck.lognormvariate(0, 0.15) * outlier
        self.seconds *= self.slowness
        needed = int(env.get("SIM_MEMORY_MIB", 0))
        usual = min(needed or booked // 2, booked) * luck.uniform(0.9, 1)
        self.memory_mib = min(int(usual * outlier), booked)
        if needed > booked:
            self.error = f"out of memory: cannot allocate {needed} MiB for the scene"
        elif (every := int(env.get("SIM_FAIL_EVERY", 0))) and int(env["CUE_IFRAME"]) % every == 0:
            self.error = env.get("SIM_ERROR", "it was told to fail")
        if self.error:
            self.seconds /= 3

    @property
    def quirk(self) -> str | None:
        return self.launch.env.get("SIM_GPU")

    def memory_on(self, uuid: str) -> int:
        if self.quirk == "light":
            return min(_LIGHT_MIB, self.launch.claims[uuid])
        return (
            0 if self.quirk == "idle" else self.launch.claims[uuid] * self._percent(55, 90) // 100
        )

    def load(self) -> float:
        """Returns the load that it puts on each of its cards, in percent."""
        if self.quirk == "light":
            return self._percent(12, 18)
        share = float(self.launch.env["CUE_GPU_SHARE"]) or 0.25
        return 0 if self.quirk == "idle" else self._percent(78, 97) * share

    def elapsed(self, now: float) -> float:
        return (self.parked_at or self.ended_at or now) - self.started_at

    def park(self, now: float) -> None:
        self.parked_at = now
        self.notes.append((self.elapsed(now), "The frame is parked."))

    def go_on(self, now: float) -> None:
        seconds, self.parked_at = now - (self.parked_at or now), None
        self.started_at += seconds
        self.notes.append((self.elapsed(now), f"The frame goes on, after {seconds:.0f} s parked."))

    def usage(self, now: float) -> Usage:
        seconds = self.elapsed(now)
        flag = {"idle": "unused_gpu", "stray": "unbooked_gpu"}.get(self.quirk or "")
        return Usage(
            run_seconds=seconds,
            cpu_seconds=seconds * int(self.launch.env["CUE_THREADS"]) * 0.8,
            max_memory_mib=self.memory_mib,
            max_gpu_memory_mib=max(map(self.memory_on, self.launch.claims), default=None),
            flags=(flag,) if flag else (),
            gpu_seconds=seconds * len(self.launch.claims) * self.load() / 100 or None,
        )

    def end(self, now: float, *, stopped: bool) -> Result:
        self.ended_at = now
        id, usage = self.launch.attempt_id, self.usage(now)
        if stopped:
            self.error = None
            return Result(id, Outcome.STOPPED, -15, usage=usage)
        if self.error:
            return Result(id, Outcome.FAILED, 1, usage=usage, log_tail=self.log(now)[-1000:])
        return Result(id, Outcome.SUCCEEDED, 0, usage=usage)

    def log(self, now: float) -> str:
        env, elapsed = self.launch.env, self.elapsed(now)
        lines = [
            "[cuefarm] This host is simulated. It runs nothing, and makes this log up.",
            f"00:00 Loading {env['CUE_JOB']}, frame {env['CUE_IFRAME']}",
            "00:00 WARNING: 3 textures have no mip maps",
        ]
        timed = [(at, f"[cuefarm] {note}") for at, note in self.notes]
        for tile in range(1, _TILES // (3 if self.error else 1) + 1):
            if (at := tile * self.seconds / _TILES) <= elapsed:
                memory = self.memory_mib * (_TILES + tile) // (2 * _TILES)
                clock = f"{at // 60:02.0f}:{int(at % 60):02}"
                timed.append((at, f"{clock} Tile {tile}/{_TILES}, {memory} MiB"))
        lines += (line for _, line in sorted(timed, key=lambda each: each[0]))
        if self.ended_at and self.error:
            lines.append(f"ERROR: {self.error}")
        return "\n".join(lines) + "\n"

    def _percent(self, low: int, high: int) -> int:
        return low + hash(self.launch.attempt_id) % (high - low)
