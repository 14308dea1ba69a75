"""Runs in Blender, where it carries out the lines of Python that an `OpenBlender` sends."""

import json
import os
import socket
import sys
import traceback
from types import SimpleNamespace

import bpy

connection = socket.socket(fileno=int(os.environ["REMOTE_CONTROL_FD"]))
connection.set_inheritable(False)


class Layout:
    """Notes the words that a panel shows, and holds each call to what this Blender's layouts take.

    Blender has no way to read a panel back, and without a window it draws none.
    """

    def __init__(self, words):
        self.__dict__["words"] = words

    def __setattr__(self, name, value):
        assert name in bpy.types.UILayout.bl_rna.properties, name

    def __getattr__(self, name):
        parameters = bpy.types.UILayout.bl_rna.functions[name].parameters

        def call(*arguments, **named):
            assert set(named) <= set(parameters.keys()), (name, named)
            assert "icon" not in named or named["icon"] in parameters["icon"].enum_items, named
            if name == "prop":
                owner, key = arguments
                self.words.append(named.get("text", owner.bl_rna.properties[key].name))
            elif name == "operator":
                group, operator = arguments[0].split(".")
                getattr(getattr(bpy.ops, group), operator).get_rna_type()
                self.words.append(f"[{named['text'] or operator}]")
                return SimpleNamespace()
            elif "text" in named:
                self.words.append(named["text"])
            return self

        return call


def addon(part):
    [name] = [each.module for each in bpy.context.preferences.addons if "cuefarm" in each.module]
    return sys.modules[f"{name}.{part}"]


def panel_words():
    words, wide = [], SimpleNamespace(width=100_000)
    context = SimpleNamespace(
        scene=bpy.context.scene, preferences=bpy.context.preferences, region=wide
    )
    for each in addon("panel").CLASSES:
        each.draw(SimpleNamespace(layout=Layout(words)), context)
    return words


def show_panel():
    """Turns the 3D view into the Render properties, without the panels that come before ours."""
    for name in dir(bpy.types):
        panel = getattr(bpy.types, name)
        if getattr(panel, "bl_context", "") == "render" and not name.startswith("CUEFARM"):
            bpy.utils.unregister_class(panel)
    for area in bpy.context.window.screen.areas:
        if area.type == "VIEW_3D":
            area.type = "PROPERTIES"
            bpy.ops.wm.redraw_timer(type="DRAW_WIN", iterations=1)  # which gives it its tabs
            area.spaces[0].context = "RENDER"


def carry_out(code):
    *statements, last = code.splitlines()
    names = globals() | {"scene": bpy.context.scene}
    try:
        exec("\n".join(statements), names)
        try:
            expression = compile(last, "<test>", "eval")
        except SyntaxError:
            expression = compile(last, "<test>", "exec")
        return {"value": eval(expression, names)}
    except Exception:
        return {"error": traceback.format_exc()}


def serve(patience):
    """Answers one request, if one comes in so many seconds. Returns the rest until the next."""
    connection.settimeout(patience)
    try:
        request = connection.recv(1 << 16)
    except (BlockingIOError, TimeoutError):
        return 0.02
    if not request:
        if hasattr(bpy.types.Scene, "cuefarm"):
            addon("registration").unregister()
        sys.stdout.flush()
        os._exit(0)
    if bpy.app.background:
        answer = carry_out(request.decode())
    else:
        with bpy.context.temp_override(window=bpy.context.window_manager.windows[0]):
            answer = carry_out(request.decode())
    connection.settimeout(None)
    connection.send(json.dumps(answer, default=str).encode())
    return 0.02


if bpy.app.background:  # where Blender runs no timers
    while serve(0.1):
        if hasattr(bpy.types.Scene, "cuefarm"):
            addon("registration").tick()
else:
    bpy.context.preferences.view.show_splash = False
    bpy.app.timers.register(lambda: serve(0), persistent=True)
