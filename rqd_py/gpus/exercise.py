"""A small CUDA program that takes a card's memory and time, and needs only the driver.

It allocates, and then idles and works by turns, as a frame loads and renders. It imports only the
standard library, so it starts quickly and runs as a plain file:

    python exercise.py --mib 2000 --idle 2.4 --work 0.6

With --until it then works until a file appears, and checks that its memory is as it left it.
"""

import argparse
import ctypes
import math
import os
import sys
import time

_PIECE_MIB = 256
_BLOCK_MIB = 4
_WAITING_SECONDS = 0.025
_KERNEL_SECONDS = 0.1  # far below the time after which a display's driver resets the card
_STEPS_PER_LOOP = 16
_CYCLES_PER_STEP = 4
"""How long a multiply-add waits for the one before it, on Volta and newer."""
_THREADS = 128
_CLOCK_KHZ, _MULTIPROCESSORS = 13, 16  # CUdevice_attribute
_BLOCKING_SYNC = 4  # so that waiting for a kernel takes no core
_NO_DEVICE = 100

# The kernel counts loops and never reads a clock, so it takes longer when it must take turns.
_STEPS = "    fma.rn.f32 %value, %value, %value, 0f3E000000;\n" * _STEPS_PER_LOOP
PTX = f"""\
.version 6.3
.target sm_50
.address_size 64
.visible .entry work(.param .u32 loops, .param .u64 result)
{{
    .reg .pred %more;
    .reg .u32 %left;
    .reg .u64 %address;
    .reg .f32 %value;
    ld.param.u32 %left, [loops];
    ld.param.u64 %address, [result];
    cvt.rn.f32.u32 %value, %left;
again:
{_STEPS}\
    sub.u32 %left, %left, 1;
    setp.ne.u32 %more, %left, 0;
    @%more bra again;
    cvta.to.global.u64 %address, %address;
    st.global.f32 [%address], %value;
    ret;
}}
"""


def command(
    *, mib: int = 0, idle: float = 0, work: float = 0, rounds: int = 1, until: str = ""
) -> list[str]:
    """Returns the command line that runs this program. `--help` explains the arguments."""
    options = {"mib": mib, "idle": idle, "work": work, "rounds": rounds}
    words = [f"--{name}={value}" for name, value in options.items()]
    words += [f"--until={until}"] if until else []
    return [sys.executable, "-IS", os.path.abspath(__file__), *words]  # noqa: PTH100


class _CudaError(Exception):
    """A call that the driver refused, or something else that is wrong with the card."""


class _Cuda:
    """The driver, with a context on the first card that this process may see."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self._device = ctypes.c_int()

    def uuids(self) -> list[str]:
        if (code := self._library.cuInit(0)) == _NO_DEVICE:
            return []
        self._check("cuInit", code)
        self._call("cuDeviceGetCount", ctypes.byref(count := ctypes.c_int()))
        return [self._uuid(ordinal) for ordinal in range(count.value)]

    def open(self) -> None:
        context = ctypes.c_void_p()
        self._call("cuDeviceGet", ctypes.byref(self._device), 0)
        self._call("cuCtxCreate_v2", ctypes.byref(context), _BLOCKING_SYNC, self._device)
        module, self._kernel = ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuModuleLoadData", ctypes.byref(module), PTX.encode())
        self._call("cuModuleGetFunction", ctypes.byref(self._kernel), module, b"work")
        self._result = self.allocate(ctypes.sizeof(ctypes.c_float))

    def allocate(self, size: int) -> ctypes.c_uint64:
        address = ctypes.c_uint64()
        self._call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
        return address

    def fill(self, address: int, size: int, word: int) -> None:
        self._call("cuMemsetD32_v2", ctypes.c_uint64(address), word, ctypes.c_size_t(size // 4))

    def is_filled(self, address: int, size: int, word: int) -> bool:
        copy = ctypes.create_string_buffer(size)
        self._call("cuMemcpyDtoH_v2", copy, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return copy.raw == word.to_bytes(4, sys.byteorder) * (size // 4)

    def work(self, seconds: float) -> None:
        """Runs kernels that take about this long on a card that does nothing else."""
        if not (kernels := math.ceil(seconds / _KERNEL_SECONDS)):
            return
        cycles = seconds / kernels * self._attribute(_CLOCK_KHZ) * 1000
        loops = ctypes.c_uint32(max(round(cycles / _STEPS_PER_LOOP / _CYCLES_PER_STEP), 1))
        arguments = (ctypes.c_void_p * 2)(ctypes.addressof(loops), ctypes.addressof(self._result))
        shape = self._attribute(_MULTIPROCESSORS), 1, 1, _THREADS, 1, 1
        for _ in range(kernels):
            self._call("cuLaunchKernel", self._kernel, *shape, 0, None, arguments, None)
        self._call("cuCtxSynchronize")

    def _uuid(self, ordinal: int) -> str:
        device, raw = ctypes.c_int(), ctypes.create_string_buffer(16)
        self._call("cuDeviceGet", ctypes.byref(device), ordinal)
        self._call("cuDeviceGetUuid", raw, device)
        digits = raw.raw.hex()
        return "-".join(
            ["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]]
        )

    def _attribute(self, number: int) -> int:
        value = ctypes.c_int()
        self._call("cuDeviceGetAttribute", ctypes.byref(value), number, self._device)
        return value.value

    def _call(self, name: str, *arguments: object) -> None:
        self._check(name, getattr(self._library, name)(*arguments))

    def _check(self, call: str, code: int) -> None:
        if code:
            name, text = ctypes.c_char_p(), ctypes.c_char_p()
            self._library.cuGetErrorName(code, ctypes.byref(name))
            self._library.cuGetErrorString(code, ctypes.byref(text))
            words = [(each.value or b"unknown").decode() for each in (text, name)]
            raise _CudaError(f"CUDA error: {words[0]} ({words[1]}, {code}) in {call}")


def _run(mib: int, idle: float, work: float, rounds: int, until: str) -> None:
    cuda = _Cuda()
    uuids = cuda.uuids()
    print(f"cards: {','.join(uuids) or 'none'}", flush=True)
    if not uuids:
        raise _CudaError("CUDA shows this process no card. Ask for one with --gpus.")
    cuda.open()
    blocks: list[tuple[int, int, int]] = []
    for start in range(0, mib, _PIECE_MIB):
        size = min(mib - start, _PIECE_MIB) << 20
        address = cuda.allocate(size).value
        for offset in range(0, size, _BLOCK_MIB << 20) if until else ():
            blocks.append((address + offset, min(size - offset, _BLOCK_MIB << 20), len(blocks) + 1))
            cuda.fill(*blocks[-1])
    print(f"allocated: {mib} MiB", flush=True)
    worked = 0.0
    for _ in range(rounds):
        time.sleep(idle / rounds)
        began = time.monotonic()
        cuda.work(work / rounds)
        worked += time.monotonic() - began
    print(f"worked: {worked:.3f} s", flush=True)
    if until:
        while not os.path.exists(until):  # noqa: PTH110
            cuda.work(_WAITING_SECONDS)
            time.sleep(_WAITING_SECONDS)
        if not all(cuda.is_filled(*block) for block in blocks):
            raise _CudaError("Its GPU memory is not as it left it.")
        print("memory: intact", flush=True)


def _main() -> None:
    parser = argparse.ArgumentParser(description="Take a card's memory and time.")
    parser.add_argument("--mib", type=int, default=0, help="memory to allocate")
    parser.add_argument("--idle", type=float, default=0, help="seconds to leave the card idle")
    parser.add_argument(
        "--work", type=float, default=0, help="kernel work, in seconds on a card of its own"
    )
    parser.add_argument("--rounds", type=int, default=1, help="turns to divide those two into")
    parser.add_argument("--until", default="", help="a file to wait for, at work, at the end")
    options = vars(parser.parse_args())
    until = options.pop("until")
    if options["rounds"] < 1 or not all(0 <= value < math.inf for value in options.values()):
        parser.error("--mib, --idle and --work must be 0 or more, and --rounds 1 or more")
    try:
        _run(**options, until=until)
    except _CudaError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"CUDA cannot be loaded ({error}). Install NVIDIA's driver.")


if __name__ == "__main__":
    _main()
