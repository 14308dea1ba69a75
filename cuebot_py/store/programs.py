"""Finds PostgreSQL's programs: an installed set if there is one, else conda-forge's build."""

import asyncio
import logging
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import platformdirs

from cuefarm.errors import Error

OLDEST_MAJOR = 13
FETCHED_MAJOR = 17

# Debian and Red Hat keep the server's programs off the PATH.
_PACKAGE_FOLDERS = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin")

_log = logging.getLogger(__name__)


def find_programs(major: int | None) -> Path:
    """Returns the folder with `postgres` and `initdb`: of this major version, or of the newest."""
    if named := os.environ.get("CUEFARM_POSTGRES"):
        return _fetched(major or FETCHED_MAJOR) if named == "conda" else _named(Path(named), major)
    folders = [path for pattern in _PACKAGE_FOLDERS for path in sorted(Path("/").glob(pattern))]
    if on_path := shutil.which("postgres"):
        folders.append(Path(on_path).resolve().parent)
    installed = {_major_of(folder): folder for folder in folders}
    wanted = major or max(installed, default=0)
    if wanted >= OLDEST_MAJOR and wanted in installed:
        return installed[wanted]
    return _fetched(major or FETCHED_MAJOR)


def _named(folder: Path, major: int | None) -> Path:
    found = _major_of(folder)
    if found < OLDEST_MAJOR or major not in (None, found):
        needed = major or f"{OLDEST_MAJOR} or newer"
        raise Error(f"CUEFARM_POSTGRES must name the bin folder of PostgreSQL {needed}: {folder}")
    return folder.absolute()


def _major_of(folder: Path) -> int:
    """Returns the major version of the server in a folder, or 0 if it has none that works."""
    try:
        version = subprocess.check_output([folder / "postgres", "--version"], text=True)
    except (OSError, subprocess.CalledProcessError):
        return 0
    match = re.search(r"\d+", version)
    return int(match[0]) if match and (folder / "initdb").exists() else 0


def _fetched(major: int) -> Path:
    # Root's own cache is closed to the account that PostgreSQL will run as.
    default = "/var/cache/cuefarm" if os.geteuid() == 0 else platformdirs.user_cache_dir("cuefarm")
    cache = Path(os.environ.get("CUEFARM_CACHE") or default).absolute()
    prefix = cache / f"postgresql-{major}"
    complete = prefix / "complete"
    if not complete.exists():
        _log.info("Fetching PostgreSQL %d from conda-forge into %s.", major, prefix)
        umask = os.umask(0o022)
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache) as downloads:
                asyncio.run(_install(major, prefix, Path(downloads)))
            complete.touch()
        except Exception as error:  # rattler's errors share no base class
            cause = str(error).partition("\n")[0]
            raise Error(
                f"PostgreSQL {major} is not installed, and fetching it failed: {cause}. "
                "Install it, or give --database."
            ) from None
        finally:
            os.umask(umask)
    return prefix / "bin"


async def _install(major: int, prefix: Path, downloads: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"postgresql={major}"],
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
