"""Scripts the fake NVIDIA driver: its cards, their load and processes, and its errors.

Real processes can use the cards too, through the fake libcuda. What they do is added to the script:

    driver = FakeDriver(compile_library(folder), folder / "cards", count=2)
    studio.add_agent("a", *PASS_DRIVER, driver=driver)
    studio.submit(exercise.command(mib=2000, idle=2.4, work=0.6), gpus=1)
"""

import itertools
import subprocess
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.needs import need_program

HANG = -1
NOT_SUPPORTED = 3
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
NO_SUCH_FUNCTION = 13
GPU_LOST = 15
VERSION_MISMATCH = 18
UNKNOWN = 999
CUDA_OUT_OF_MEMORY, CUDA_UNSUPPORTED = 2, 801

SWITCH, NUMA_NODE, SYSTEM = 10, 40, 50
PROHIBITED, EXCLUSIVE_PROCESS = 2, 3

DRIVER_VERSION = "0.0-scripted"
CONTEXT_MIB = 518
PASS_DRIVER = ("--pass-env", "LD_LIBRARY_PATH,FAKE_NVML_STATE")
"""The options with which an agent's frames find the fake driver."""


def compile_library(folder, *, before_570=False):
    """Builds the fake NVML and the fake CUDA in the folder, and returns it."""
    for source, library in ("fake_nvml.c", "libnvidia-ml.so.1"), ("fake_cuda.c", "libcuda.so.1"):
        command = [
            need_program("cc"),
            "-shared",
            "-fPIC",
            "-Wall",
            "-pthread",
            *["-DBEFORE_570"] * before_570,
            Path(__file__).with_name(source),
        ]
        subprocess.run([*command, "-o", folder / library], check=True)
    return folder


@dataclass
class Card:
    uuid: str
    name: str = "NVIDIA RTX 4090"
    memory_mib: int = 24 * 1024
    used_mib: int = 0
    reserved_mib: int = 300
    utilization: int = 0
    temperature: int = 35
    power_w: int = 20
    compute: dict = field(default_factory=dict)
    """MiB by pid, or None where the driver would not say."""
    graphics: dict = field(default_factory=dict)
    failures: dict = field(default_factory=dict)
    """An error code by the name of a call in fake_nvml.c or fake_cuda.c.

    `{"samples": NOT_SUPPORTED}` is a driver that does not say which process was busy.
    """
    mps: dict = field(default_factory=dict)
    instances: list | None = None
    """Cards, or None for an empty slot. A list turns MIG on."""
    more: dict = field(default_factory=dict)
    """Any other key of fake_nvml.c or fake_cuda.c."""
    switch_percent: int = 2
    """How much longer a turn takes when it follows another process's. At 100, sharing halves the
    work that a busy card does."""
    period_seconds: float = 1 / 6
    """The driver's sample period, which is all that a reading of utilisation covers."""
    working_w: int = 280
    """What the energy counter adds to `power_w` while a kernel runs."""
    cgroup_limits: bool = False
    """Whether the driver can limit a cgroup's memory, as from r615."""
    move_seconds_per_gib: float = 0.05
    """How long a checkpoint or a restore takes. A real card takes about a second."""

    def values(self):
        def pairs(processes):
            sizes = {pid: 2**64 - 1 if mib is None else mib << 20 for pid, mib in processes.items()}
            return " ".join(f"{pid} {size}" for pid, size in sizes.items())

        return {
            "uuid": self.uuid,
            "name": self.name,
            "total": self.memory_mib << 20,
            "used": self.used_mib << 20,
            "reserved": self.reserved_mib << 20,
            "utilization": self.utilization,
            "temperature": self.temperature,
            "power_mw": self.power_w * 1000,
            "working_mw": self.working_w * 1000,
            "switch_percent": self.switch_percent,
            "period_micros": round(self.period_seconds * 1e6),
            "cgroup_limits": int(self.cgroup_limits),
            "move_micros_per_mib": round(self.move_seconds_per_gib * 1e6 / 1024),
            "compute": pairs(self.compute),
            "graphics": pairs(self.graphics),
            "mps": pairs(self.mps),
            **({} if self.instances is None else {"mig_slots": 7}),
            **self.more,
        } | {f"fail.{call}": code for call, code in self.failures.items()}


class FakeDriver:
    """Change `cards` or `failures`, then call `apply`."""

    def __init__(self, library_folder, state, count):
        tail = f"0000-0000-0000-{zlib.crc32(state.stem.encode()):012x}"
        self.cards = [Card(f"GPU-{index:08}-{tail}") for index in range(count)]
        for index, card in enumerate(self.cards):
            card.more = {"minor": index, "bus": 16 + index, "compute_mode": 0}
        self.failures = {}
        self.xids = []
        """Pairs of a card's index and a code."""
        self.env = {"LD_LIBRARY_PATH": str(library_folder), "FAKE_NVML_STATE": str(state)}
        self._state = state
        (live := Path(f"{state}.live")).touch()
        live.chmod(0o666)  # frames of any user write to it
        self.apply()

    def calls(self):
        """Returns the calls for checkpoints that have begun, each as its name and its pid."""
        path = Path(f"{self._state}.calls")
        lines = path.read_text().splitlines() if path.exists() else []
        return [(call, int(pid)) for call, pid in map(str.split, lines)]

    def wire(self, ancestor, nvlinks=()):
        """`ancestor` gives the PCIe level of two indices."""
        for a, b in itertools.permutations(range(len(self.cards)), 2):
            linked = (a, b) in nvlinks or (b, a) in nvlinks
            self.cards[a].more |= {
                f"ancestor.{b}": ancestor(a, b),
                f"nvlink.{b}": 0 if linked else 5,
            }
        self.apply()

    def apply(self):
        lines = [f"-1.count {len(self.cards)}", f"-1.version {DRIVER_VERSION}"]
        lines += [f"-1.fail.{call} {code}" for call, code in self.failures.items()]
        lines += [f"-1.xids {len(self.xids)}"]
        lines += [f"-1.xid.{n} {card} {code}" for n, (card, code) in enumerate(self.xids)]
        numbered = dict(enumerate(self.cards))
        for index, card in enumerate(self.cards):
            numbered |= dict(enumerate(card.instances or (), 100 * (index + 1)))
        for index, card in ((index, card) for index, card in numbered.items() if card):
            lines += [f"{index}.{key} {value}" for key, value in card.values().items()]
        draft = self._state.with_suffix(".new")
        draft.write_text("\n".join(lines) + "\n")
        draft.replace(self._state)
