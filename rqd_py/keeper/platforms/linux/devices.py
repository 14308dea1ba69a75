"""Keeps a frame from device files: with a BPF program on its cgroup, or a version 1 cgroup."""

import ctypes
import errno
import os
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rqd_py.keeper.platforms.linux.cgroups import Cgroup, own_cgroup

_BPF_CALLS = {"x86_64": 321, "aarch64": 280}
_PROG_LOAD, _PROG_ATTACH = 5, 8
_TYPE_CGROUP_DEVICE, _ATTACH_CGROUP_DEVICE = 15, 6
_BESIDE_OTHERS = 2  # so that a container's or Slurm's own rules still apply
_CHARACTER_DEVICE = 2
_LOAD, _AND, _SKIP_UNLESS_EQUAL, _SET, _EXIT = 0x61, 0x57, 0x55, 0xB7, 0x95


def deny(devices: Sequence[Sequence[int]], cgroup: Cgroup | None, name: str) -> Cgroup | None:
    """Denies a frame the devices with these major and minor numbers.

    Returns a further cgroup for the frame to enter, if that took one of version 1.
    """
    if cgroup:
        with suppress(OSError):
            _attach(_program(devices), cgroup)
            return None
    if not (older := version_1(name)):
        raise OSError(errno.ENOTSUP, "no cgroup here can deny devices; drop --deny-other-gpus")
    older.make()
    try:
        for major, minor in devices:
            Path(older.path, "devices.deny").write_text(f"c {major}:{minor} rwm")
    except OSError:
        older.remove()
        raise
    return older


def version_1(name: str) -> Cgroup | None:
    parent = own_cgroup("devices")
    return Cgroup(parent / name) if parent else None


def _program(devices: Sequence[Sequence[int]]) -> bytes:
    """Assembles a BPF program that denies these character devices.

    The kernel gives it (access and type, major, minor), and it returns 0 to deny.
    """

    def step(code: int, target: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
        return struct.pack("<BBhi", code, source << 4 | target, offset, value)

    steps = [step(_LOAD, 2 + field, source=1, offset=4 * field) for field in range(3)]
    steps.append(step(_AND, 2, value=0xFFFF))
    for device in devices:
        for field, wanted in enumerate([_CHARACTER_DEVICE, *device]):
            steps.append(step(_SKIP_UNLESS_EQUAL, 2 + field, offset=4 - field, value=wanted))
        steps += [step(_SET, value=0), step(_EXIT)]
    return b"".join([*steps, step(_SET, value=1), step(_EXIT)])


def _attach(program: bytes, cgroup: Cgroup) -> None:
    code, licence = ctypes.create_string_buffer(program), ctypes.create_string_buffer(1)
    addresses = map(ctypes.addressof, (code, licence))
    loaded = _bpf(
        _PROG_LOAD, struct.pack("IIQQ", _TYPE_CGROUP_DEVICE, len(program) // 8, *addresses)
    )
    with os.fdopen(loaded, "rb", buffering=0):
        folder = os.open(cgroup.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            _bpf(
                _PROG_ATTACH,
                struct.pack("IIII", folder, loaded, _ATTACH_CGROUP_DEVICE, _BESIDE_OTHERS),
            )
        finally:
            os.close(folder)


def _bpf(command: int, arguments: bytes) -> int:
    if not (call := _BPF_CALLS.get(os.uname().machine)):
        raise OSError(errno.ENOSYS, "bpf")
    result: int = ctypes.CDLL(None, use_errno=True).syscall(
        call, command, arguments, len(arguments)
    )
    if result < 0:
        raise OSError(ctypes.get_errno(), "bpf")
    return result
