"""The part of Blender's command line that the tests use, for the bpy wheel, which has none.

Like Blender, it acts on the arguments in their order, and leaves those after `--` to scripts.
"""

import ctypes
import os
import sys
import traceback
from pathlib import Path

import bpy

SCRIPTS_ALLOWED = {"-y": True, "--enable-autoexec": True, "-Y": False, "--disable-autoexec": False}
RANGE = {"-s": "frame_start", "-e": "frame_end", "-j": "frame_step"}
MEDIA = {"FFMPEG": "VIDEO", "OPEN_EXR_MULTILAYER": "MULTI_LAYER_IMAGE"}


def leave(status):
    """Ends at once, since the module can hang or crash while Python shuts down."""
    (ctypes.cdll.ucrtbase if os.name == "nt" else ctypes.CDLL(None)).fflush(None)
    os._exit(status)


def set_format(name):
    settings = bpy.context.scene.render.image_settings
    try:
        if hasattr(settings, "media_type"):
            settings.media_type = MEDIA.get(name, "IMAGE")
        settings.file_format = name
    except TypeError:
        print(
            "Error: Format from '-F / --render-format' not known or not compiled in this release."
        )


def choose_scene(name):
    if name in bpy.data.scenes:
        bpy.context.window.scene = bpy.data.scenes[name]
    else:
        print(f"Can't find scene: '{name}'")


def run_python(option, value, status_on_error):
    try:
        if option != "--python-expr" and not Path(value).is_file():
            raise OSError(f'Python file "{value}" could not be opened')
        code = value if option == "--python-expr" else Path(value).read_text()
        exec(code, {"__name__": "__main__"})
    except SystemExit as stop:
        if isinstance(stop.code, str):
            print(stop.code, file=sys.stderr)
        leave(1 if isinstance(stop.code, str) else stop.code or 0)
    except Exception:
        traceback.print_exc()
        if status_on_error:
            leave(status_on_error)


def main(arguments):
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    # Blender reads these before it opens any file, wherever they stand.
    allowed = [False, *(SCRIPTS_ALLOWED[each] for each in options if each in SCRIPTS_ALLOWED)][-1]
    bpy.context.preferences.filepaths.use_scripts_auto_execute = allowed
    words, status_on_error = iter(options), 0
    for word in words:
        if word in ("-b", "--background", "--factory-startup", *SCRIPTS_ALLOWED):
            pass  # the module has no window, and starts from the factory's settings
        elif word == "--version":
            print(f"Blender {bpy.app.version_string}")
        elif word == "--python-exit-code":
            status_on_error = int(next(words))
        elif word in ("--python-expr", "-P", "--python"):
            run_python(word, next(words), status_on_error)
        elif word in ("-S", "--scene"):
            choose_scene(next(words))
        elif word == "-o":
            bpy.context.scene.render.filepath = next(words)
        elif word == "-F":
            set_format(next(words))
        elif word in RANGE:
            setattr(bpy.context.scene, RANGE[word], int(next(words)))
        elif word == "-a":
            bpy.ops.render.render(animation=True)
        elif word.startswith("-"):
            sys.exit(f"unknown argument, loading as file: {word}")
        else:
            bpy.ops.wm.open_mainfile(filepath=str(Path(word).absolute()), use_scripts=allowed)


try:
    main(sys.argv[1:])
except (RuntimeError, SystemExit) as error:
    print(error, file=sys.stderr)
    leave(1)
leave(0)
