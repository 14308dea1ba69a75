"""Defines `cuefarm gui`."""

import ctypes
import os
import sys
from pathlib import Path

import click

import cuefarm
from cuefarm.cli.daemons import needs_extra, require_screen

_DEBIAN_PACKAGES = (
    "libegl1 libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 libxkbcommon-x11-0 libxcb-cursor0 "
    "libxcb-icccm4 libxcb-keysyms1 libxcb-shape0"
)


@click.command()
def gui() -> None:
    """Open the wranglers' window on the configured farm. If there is none, it asks.

    \b
      cuefarm gui
      CUEFARM_CONFIG=/studio/client.toml cuefarm gui
    """
    try:
        with needs_extra("gui", any_system=True):
            from cuegui_py.app import run
        require_screen()
        _load_x11_plugin()
    except (ImportError, OSError) as error:
        raise cuefarm.Error(
            f"Qt cannot load ({error}). On Debian or Ubuntu: apt install {_DEBIAN_PACKAGES}"
        ) from None
    sys.exit(run())


def _load_x11_plugin() -> None:
    """Loads Qt's X11 plugin ahead of Qt, so that a missing library raises an error.

    Desktops often lack one, and Qt would abort and advise reinstalling.
    """
    from PySide6.QtCore import QLibraryInfo

    plugin = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath), "platforms/libqxcb.so")
    platform = os.environ.get("QT_QPA_PLATFORM") or os.environ.get("WAYLAND_DISPLAY") or "xcb"
    if platform == "xcb" and plugin.exists():
        ctypes.CDLL(str(plugin))
