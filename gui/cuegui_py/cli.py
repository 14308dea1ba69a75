"""`cuefarm gui`."""

import sys

import click

import cuefarm
from cuefarm.cli.daemons import needs_extra, require_screen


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
    except ImportError as error:
        raise cuefarm.Error(
            f"Qt cannot load ({error}). Install the system libraries that docs/gui.md lists."
        ) from None
    require_screen()
    sys.exit(run())
