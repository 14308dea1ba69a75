"""The trial's checks of one card. Each compares what the agent saw with what the program did."""

import time
from statistics import mean

from cuefarm.model.agent_messages import CardOffer, Outcome, Result
from rqd_py.doctor import Finding
from rqd_py.gpus.exercise import command
from rqd_py.keeper.notes import NOTE_PREFIX
from rqd_py.trial.frames import Frame, Frames

_MIB = 256
_CAP_MIB = 1024
"""Room for that and a context, and little enough for three frames on a small card."""
_SHORT_FRAMES = 3
_SHORT_IDLE, _SHORT_WORK = 2.4, 0.6
_SHARED_SECONDS, _HEAVY, _LIGHT = 5, 0.83, 0.03
_TOLERANCE = 0.35
"""Wider than the aim of a fifth, which holds for the mean of many frames."""


class _Failed(Exception):
    """A frame that should have succeeded did not, so the later checks would tell nothing."""


class CardTrial:
    """Tries one card, and collects the findings."""

    def __init__(
        self, card: CardOffer, frames: Frames, cap_method: str | None, can_park: bool
    ) -> None:
        self.findings: list[Finding] = []
        self._card = card
        self._frames = frames
        self._cap_method = cap_method
        self._can_park = can_park
        self._pace = 1.0
        """The seconds that this card takes for a second of the program's work."""

    async def run(self) -> None:
        try:
            await self._alone()
            if self._can_park:
                self._find("parking", *await self._park(capped=False))
            if not self._card.shareable:
                self._find("sharing", None, "not tried, as the card is in exclusive-process mode")
                return
            await self._tenants()
            if self._cap_method:
                await self._full_cap()
                await self._kill()
            if self._cap_method and self._can_park:
                # NVIDIA does not promise this, and such a frame is then requeued instead.
                is_well, detail = await self._park(capped=True)
                self._find("capped parking", is_well or None, detail)
        except _Failed as failure:
            self._find("trial", False, f"it stops here, as {failure}")

    async def _alone(self) -> None:
        """Checks pinning, and the measuring of frames of three seconds."""
        runs, usages = [], []
        for _ in range(_SHORT_FRAMES):
            runs.append(self._start(idle=_SHORT_IDLE, work=_SHORT_WORK))
            usages.append((await _success(runs[-1])).usage)
        shown, used = runs[0].printed("cards"), {uuid for run in runs for uuid in run.cards_used}
        self._find(
            "pinning",
            shown == self._card.uuid and used <= {self._card.uuid},
            f"CUDA showed the frame {shown}, and NVML saw it on {','.join(sorted(used)) or 'none'}",
        )
        peak = min(usage.max_gpu_memory_mib or 0 for usage in usages)
        hint = "" if used else "; in a container, give the agent the host's PID namespace"
        self._find("memory", peak >= _MIB, f"{peak} MiB for {_MIB} and a context{hint}")
        worked = mean(float((run.printed("worked") or "0").split()[0]) for run in runs)
        self._pace = worked / _SHORT_WORK or 1.0
        busy = mean(usage.gpu_seconds or 0 for usage in usages)
        detail = f"{busy:.2f} s for {worked:.2f} s of kernels, as the mean of {len(runs)} frames"
        self._find("busy time", _is_near(busy, worked), detail)
        if joules := mean(usage.gpu_joules or 0 for usage in usages):
            self._find("energy", True, f"{joules:.0f} J for each of those frames")
        else:
            self._find("energy", None, "none was measured")

    async def _park(self, *, capped: bool) -> tuple[bool, str]:
        """Parks a frame at work and restores it. Returns whether all was well, and the detail."""
        frames, gate = self._frames, self._frames.folder / f"{self._card.index}-{capped}.open"
        program = command(mib=_MIB, until=str(gate))
        frame = frames.start(self._card, program, _CAP_MIB if capped else None)
        await frame.await_allocation()
        before, began = await frames.used_mib(self._card), time.monotonic()
        parked = await frames.move(frame, 1)
        out, freed = time.monotonic() - began, before - await frames.used_mib(self._card)
        began = time.monotonic()
        await frames.move(frame, 2)
        back = time.monotonic() - began
        gate.touch()
        result = await frame.result()
        if not parked or frame.printed("memory") != "intact":
            said = _last_line(result) if parked else None
            return False, f"{_cause(result)}{f' ({said})' if said and result.reason else ''}"
        if freed < _MIB:
            return (
                False,
                f"only {freed} MiB left the card, of a frame that had {_MIB} and a context",
            )
        times = f"left the card in {out:.1f} s, came back in {back:.1f} s"
        return True, f"{freed} MiB {times}, and the program found its memory intact"

    async def _tenants(self) -> None:
        """Checks that a busy frame and a light one on the same card are told apart."""
        frames = [
            self._start(
                idle=_SHARED_SECONDS * (1 - duty),
                work=_SHARED_SECONDS * duty / self._pace,
                rounds=rounds,
            )
            for duty, rounds in ((_HEAVY, 19), (_LIGHT, 31))
        ]
        usages = [(await _success(frame)).usage for frame in frames]
        heavy, light = ((usage.gpu_seconds or 0) / _SHARED_SECONDS for usage in usages)
        detail = f"busy {_HEAVY:.0%} and {_LIGHT:.0%}, counted as {heavy:.0%} and {light:.0%}"
        if usages[0].gpu_time_source == "card":
            self._find("tenants", None, f"{detail}, as the driver does not say whose work it was")
        else:
            self._find("tenants", _is_near(heavy, _HEAVY) and light < heavy / 4, detail)

    async def _full_cap(self) -> None:
        """Checks that a cap holds, and that the frame which meets it is recognised."""
        await _success(self._start(capped=True))
        result = await self._start(capped=True, mib=_CAP_MIB + _MIB).result()
        asked = f"{_CAP_MIB + _MIB} MiB under a cap of {_CAP_MIB} by {self._cap_method}"
        if result.outcome is Outcome.SUCCEEDED:
            self._find("cap", False, f"a frame was given {asked}")
            return
        self._find("cap", True, f"a frame was denied {asked}, and was given {_MIB}")
        verb = "recognised" if result.out_of_gpu_memory else "not recognised"
        self._find("full cap", result.out_of_gpu_memory, f"{verb} from: {_cause(result)}")

    async def _kill(self) -> None:
        """Checks that a capped frame is measured, and outlives a neighbour's kill in mid-work."""
        victim = self._start(capped=True, work=30)
        await victim.await_allocation()
        neighbour = self._start(capped=True, work=2 / self._pace)
        await neighbour.await_allocation()
        self._frames.stop(victim)
        killed, result = await victim.result(), await neighbour.result()
        is_well = (killed.outcome, result.outcome) == (Outcome.STOPPED, Outcome.SUCCEEDED)
        detail = f"a capped frame was {killed.outcome}, and its neighbour {result.outcome}"
        self._find("kill", is_well, detail if is_well else f"{detail}: {_cause(result)}")
        busy, source = result.usage.gpu_seconds or 0, result.usage.gpu_time_source
        detail = f"{busy:.2f} s for 2 s of kernels, by {source or 'nothing'}"
        self._find("capped busy time", _is_near(busy, 2) if source != "card" else None, detail)

    def _start(
        self,
        *,
        capped: bool = False,
        mib: int = _MIB,
        idle: float = 0,
        work: float = 0,
        rounds: int = 1,
    ) -> Frame:
        program = command(mib=mib, idle=idle, work=work, rounds=rounds)
        return self._frames.start(self._card, program, _CAP_MIB if capped else None)

    def _find(self, what: str, is_well: bool | None, detail: str) -> None:
        """Adds a finding. One that is neither well nor ill is a note."""
        state = {True: "ok", False: "problem", None: "note"}[is_well]
        self.findings.append(Finding(f"GPU {self._card.index} {what}", state, detail))


async def _success(frame: Frame) -> Result:
    if (result := await frame.result()).outcome is not Outcome.SUCCEEDED:
        raise _Failed(f"a frame ended as {result.outcome}: {_cause(result)}")
    return result


def _cause(result: Result) -> str:
    """Returns the keeper's reason for a result, or else the program's last line."""
    return result.reason or _last_line(result) or f"exit code {result.exit_code}"


def _last_line(result: Result) -> str | None:
    lines = reversed((result.log_tail or "").splitlines())
    return next((line for line in lines if not line.startswith(NOTE_PREFIX)), None)


def _is_near(measured: float, truth: float) -> bool:
    return abs(measured - truth) <= truth * _TOLERANCE
