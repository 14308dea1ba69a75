"""`cuefarm blender-addon`."""

import os
import shutil
import sys
import sysconfig
import zipfile
from importlib import metadata, resources
from pathlib import Path

import click

from cuefarm.blender.addon import bl_info
from cuefarm.cli.output import say
from cuefarm.errors import InvalidInput

_MODULE = "cuefarm_blender"
"""The add-on's name in Blender, where `cuefarm` would hide the Python API."""
_MANIFEST = """\
schema_version = "1.0.0"
type = "add-on"
id = "{module}"
version = "{version}"
name = "{name}"
tagline = "{description}"
maintainer = "{name}"
license = ["SPDX:NOASSERTION"]
tags = ["{category}"]
blender_version_min = "4.2.0"

[permissions]
files = "Save the scene, and show the frames that the farm renders"
network = "Reach the farm through the cuefarm command"
"""


@click.command("blender-addon")
@click.argument(
    "file",
    metavar="[FILE.zip]",
    default=f"{_MODULE}.zip",
    type=click.Path(dir_okay=False, path_type=Path),
)
def blender_addon(file: Path) -> None:
    """Write the Blender add-on as a zip, and print its path.

    It is an extension for Blender 4.2 and later, and a plain add-on for earlier ones.

    \b
      cuefarm blender-addon
      cuefarm blender-addon /studio/blender/cuefarm_blender.zip
    """
    if file.suffix != ".zip":
        raise InvalidInput(f"{file} does not end in .zip, which Blender needs. Name it so.")
    version = ".".join(metadata.version("cuefarm").split(".")[:3])
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for source in sorted(resources.files("cuefarm.blender.addon").iterdir(), key=str):
            if source.name.endswith(".py"):
                archive.writestr(f"{_MODULE}/{source.name}", source.read_bytes())
        manifest = _MANIFEST.format(module=_MODULE, version=version, **bl_info)
        archive.writestr(f"{_MODULE}/blender_manifest.toml", manifest)
        if command := _own_command():
            archive.writestr(f"{_MODULE}/command.txt", os.fsencode(command))
    click.echo(file.absolute())
    say("Install it in Blender under Edit > Preferences > Add-ons, and tick Cuefarm.")


def _own_command() -> Path | None:
    """Returns where this command is, since a Blender started from a menu may not find it."""
    # By its folder, since on Windows the first argument lacks its .exe.
    called = Path(sys.argv[0])
    folder = called.parent if called.stem == "cuefarm" else sysconfig.get_path("scripts")
    found = shutil.which("cuefarm", path=folder)
    return Path(found).absolute() if found else None
