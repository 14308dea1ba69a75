"""Runs Windows' programs under Wine, in the prefix that `install.py` builds."""

import os
import select
import subprocess

import psutil

from tests.support.paths import ROOT
from tests.support.waiting import until

PREFIX = ROOT / ".venv-windows"
DRIVE_C = PREFIX / "drive_c"
VENV = DRIVE_C / "Program Files/Cuefarm"
PYTHON = r"C:\Program Files\Cuefarm\Scripts\python.exe"
CUEFARM = r"C:\Program Files\Cuefarm\Scripts\cuefarm.exe"
OVERRIDES = "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=;ucrtbase=n,b"
ENV = {
    "PATH": os.environ["PATH"],
    "HOME": str(PREFIX),
    "LANG": "C.UTF-8",
    "WINEPREFIX": str(PREFIX),
    "WINEARCH": "win64",
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": OVERRIDES,
    "PYTHONPYCACHEPREFIX": r"C:\pycache",
}


def wine_processes(word=""):
    """Returns this prefix's live processes, or those with a word in their command line."""
    return [
        each
        for each in psutil.process_iter(["environ", "cmdline", "status"])
        if (each.info["environ"] or {}).get("WINEPREFIX") == str(PREFIX)
        and each.info["status"] != psutil.STATUS_ZOMBIE
        and word in " ".join(each.info["cmdline"] or ())
    ]


def start_wine():
    """Starts Wine's own services apart, so that they hold no test's pipe open."""
    nowhere = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run(["wineserver", "--persistent"], env=ENV, **nowhere)
    subprocess.run(["wine", "wineboot"], env=ENV, check=True, **nowhere)


def end_wine():
    subprocess.run(["wineserver", "--kill"], env=ENV, stderr=subprocess.DEVNULL)
    until(lambda: not wine_processes())


def run(*words, env=None, cwd=DRIVE_C, status=0):
    """Runs a program to its end. Windows' Python takes only pipes for its streams here."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["wine", *words], env=ENV | (env or {}), cwd=cwd, **pipes) as process:
        streams = dict.fromkeys((process.stdout, process.stderr), b"")
        process.stdin.close()
        try:
            # Not to the pipes' end, since a desktop that Wine starts meanwhile keeps them open.
            while True:
                has_ended = process.poll() is not None
                ready = select.select(list(streams), [], [], 0 if has_ended else 0.05)[0]
                read = {each: os.read(each.fileno(), 1 << 16) for each in ready}
                streams |= {each: streams[each] + data for each, data in read.items()}
                if has_ended and not any(read.values()):
                    break
        finally:
            process.kill()
    stdout, stderr = (each.decode(errors="replace") for each in streams.values())
    assert (process.returncode, "Traceback" in stderr) == (status, False), stdout + stderr
    return subprocess.CompletedProcess(words, status, stdout, stderr)
