"""Builds the Windows machine of `make test-windows`: a Wine prefix with Python and the packages.

Drive R: is the repository. Wine's own Z: is removed, so that no POSIX path works by accident.
"""

import asyncio
import io
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import rattler

from tests.support.paths import ROOT
from tests.windows.wine import DRIVE_C, PREFIX, PYTHON, VENV, end_wine, run, start_wine

CONDA_PYTHON = "python=3.11.16"
BLENDER = "bpy==5.0.1", "numpy==1.26.4"
"""The last wheel for this Python, and the numpy that it needs."""
BLENDER_MAIN = r"""
import runpy, sys
sys.path.insert(0, r"C:\Blender")
sys.stdout.reconfigure(line_buffering=True)
runpy.run_path(r"R:\tests\support\bpy\command_line.py")
"""
HERE = Path(__file__).parent


async def fetch_python(folder, downloads):
    gateway = rattler.Gateway(cache_dir=downloads)
    records = await rattler.solve(
        ["conda-forge"], [CONDA_PYTHON], gateway=gateway, platforms=["win-64", "noarch"]
    )
    # Without pip and its kin, whose installation would have to run this Python.
    wanted = [each for each in records if "python" not in str(each.noarch).lower()]
    await rattler.install(
        wanted,
        folder,
        cache_dir=downloads,
        platform=rattler.Platform("win-64"),
        show_progress=False,
    )


def install_packages(downloads):
    wanted = (HERE / "packages.txt").read_text()
    pinned = (*re.findall(r"^([\w-]+==)", wanted, re.M), "shiboken6==")
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    others = (x for x in lines if not x.lower().replace("_", "-").startswith(pinned))
    (constraints := downloads / "constraints.txt").write_text("\n".join(others))
    pip_install(VENV / "Lib/site-packages", "-c", constraints, "-r", HERE / "packages.txt")


def pip_install(folder, *arguments):
    options = "--quiet --no-compile --only-binary=:all: --platform=win_amd64 --python-version=3.11"
    pip = sys.executable, "-m", "pip", "install", *options.split(), "--target", folder
    subprocess.run([*pip, *arguments], check=True)


def install_blender():
    """Makes blender.exe from the wheel, with the launcher that pip made for cuefarm.exe."""
    pip_install(DRIVE_C / "Blender", "--no-deps", *BLENDER)
    with zipfile.ZipFile(model := VENV / "Scripts/cuefarm.exe") as script:
        launcher = model.read_bytes()[: script.infolist()[0].header_offset]
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as script:
        script.writestr("__main__.py", BLENDER_MAIN)
    (DRIVE_C / "Blender/blender.exe").write_bytes(launcher + archive.getvalue())


def install_cuefarm():
    """Has Windows' pip make cuefarm.exe and the metadata, and then leads imports to the source."""
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", DRIVE_C, ROOT]
    subprocess.run(pip, check=True)
    [wheel] = DRIVE_C.glob("cuefarm-*.whl")
    run(PYTHON, "-m", "pip", "install", "--no-deps", "--no-compile", wheel.name)
    for package in ("cuefarm", "cuebot_py", "rqd_py", "cuegui_py"):
        shutil.rmtree(VENV / "Lib/site-packages" / package)
    (VENV / "Lib/site-packages/cuefarm.pth").write_text("R:\\\nR:\\gui\n")


def main():
    for program, package in (
        ("wine", "wine wine64"),
        ("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64-win32"),
    ):
        if not shutil.which(program):
            sys.exit(f"{program} is not installed. On Debian or Ubuntu: apt install {package}")
    if PREFIX.exists():
        end_wine()
        shutil.rmtree(PREFIX)
    PREFIX.mkdir(parents=True)
    try:
        start_wine()
        run("winecfg", "-v", "win10")
        (PREFIX / "dosdevices/z:").unlink()
        (PREFIX / "dosdevices/r:").symlink_to(os.path.relpath(ROOT, PREFIX / "dosdevices"))
        with tempfile.TemporaryDirectory(dir=PREFIX) as name:
            asyncio.run(fetch_python(DRIVE_C / "Python", downloads := Path(name)))
            # Wine's own C library lacks functions that numpy calls.
            shutil.copy(DRIVE_C / "Python/ucrtbase.dll", DRIVE_C / "windows/system32")
            run(r"C:\Python\python.exe", "-m", "venv", r"C:\Program Files\Cuefarm")
            install_packages(downloads)
        install_cuefarm()
        install_blender()
    finally:
        end_wine()


if __name__ == "__main__":
    main()
