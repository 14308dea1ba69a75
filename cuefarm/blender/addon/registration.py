"""Enters the add-on in Blender, and runs the timer that does its work between redraws."""

import bpy

from . import calls, operators, panel, picture, submission
from .job_list import job_list
from .preferences import Preferences
from .settings import Settings

_BUSY_SECONDS = 0.1
_IDLE_SECONDS = 0.5

_add_classes, _remove_classes = bpy.utils.register_classes_factory(
    (Preferences, Settings, *operators.CLASSES, *panel.CLASSES)
)


def register() -> None:
    _add_classes()
    bpy.types.Scene.cuefarm = bpy.props.PointerProperty(type=Settings)
    bpy.app.timers.register(tick, persistent=True)


def unregister() -> None:
    if bpy.app.timers.is_registered(tick):
        bpy.app.timers.unregister(tick)
    calls.abandon_all()
    submission.forget_all()
    job_list.clear()
    picture.drop_all()
    del bpy.types.Scene.cuefarm
    _remove_classes()


def tick() -> float:
    """Takes the answers that have come, asks what is due, and returns the seconds to rest."""
    try:
        if any([calls.collect(), job_list.look_if_due()]):
            panel.redraw()
        for job in job_list.jobs:
            job.ask_if_due()
    except Exception as error:  # Blender would drop a timer that raises, and all would stand still
        print(f"Cuefarm: {error!r}")
    return _BUSY_SECONDS if calls.are_open() else _IDLE_SECONDS
