"""A frame for either system. Each argument is a step, such as `gate` or `gpu=2000`."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path


def gate():
    """Notes that it has started, and waits until the test makes the file `open`."""
    with Path(f"started.{os.environ['CUE_IFRAME']}").open("a") as file:
        print(os.getpid(), file=file)
    while not Path("open").exists():
        time.sleep(0.05)


def stay():
    time.sleep(3600)


def tick():
    """Makes the file `ticks` grow until the test makes the file `open`."""
    while not Path("open").exists():
        with Path("ticks").open("a") as file:
            file.write(".")
        time.sleep(0.02)


def gpu(mib):
    print(uuid := os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    with Path(r"C:\gpu.txt").open("a") as file:
        print(uuid[-1], os.getpid(), mib, file=file)


def overcount(mib):
    """Has the counters keep memory for it that is on no card."""
    with Path(r"C:\gpu.txt").open("a") as file:
        print(9, os.getpid(), mib, file=file)


def memory(mib):
    globals()["kept"] = b"x" * (int(mib) << 20)


def spawn(*steps):
    """Starts a child that is as detached as Windows allows."""
    flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
    nowhere = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(
        [sys.executable, __file__, *"=".join(steps).split("+")], creationflags=flags, **nowhere
    )


def limits():
    kernel32, own = ctypes.windll.kernel32, ctypes.c_void_p(-1)
    mask = ctypes.c_size_t()
    kernel32.GetProcessAffinityMask(own, ctypes.byref(mask), ctypes.byref(ctypes.c_size_t()))
    print(mask.value, kernel32.GetPriorityClass(own))


def crash():
    ctypes.windll.kernel32.ExitProcess(ctypes.c_uint(0xC0000005))


def write(path):
    Path(path).write_text(sys.platform)


for step in sys.argv[1:]:
    name, *arguments = step.split("=")
    globals()[name](*arguments)
