"""Makes an H.264 movie of rendered frames, with Blender's sequencer."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import bpy

from cuefarm.blender.inside.frames import frames_in
from cuefarm.blender.inside.paths import file_of, without_templates

movie, fps, look, *words = sys.argv[sys.argv.index("--") + 1 :]
pictures = [
    Path(file_of(words[place : place + 3], frame))
    for place in range(0, len(words), 4)
    for frame in frames_in(words[place + 3])
]
if missing := [picture for picture in pictures if not picture.exists()]:
    print(f"Cuefarm: left out {len(missing)} missing pictures, such as {missing[0]}.")
if not (pictures := [picture for picture in pictures if picture.exists()]):
    sys.exit("Error: this host sees none of the pictures. Render them to a shared folder.")

scene = bpy.context.scene
scratch = tempfile.TemporaryDirectory()
if pictures[0].suffix.lower() in (".exr", ".hdr"):
    # These need the scene's view settings, and the sequencer draws layered ones black.
    for key, value in json.loads(look).items():
        setattr(scene.view_settings, key, value)
    for index, picture in enumerate(pictures):
        pictures[index] = Path(scratch.name, f"{index}.png")
        image = bpy.data.images.load(str(picture))
        image.size[:]  # has Blender read it
        image.save_render(str(pictures[index]))
        bpy.data.images.remove(image)
elif len({picture.parent for picture in pictures}) > 1:  # a strip reads one folder
    for index, picture in enumerate(pictures):
        pictures[index] = Path(shutil.copy(picture, f"{scratch.name}/{index}{picture.suffix}"))
view = scene.view_settings
view.view_transform, view.look, view.exposure, view.gamma = "Standard", "None", 0, 1

editor, render = scene.sequence_editor_create(), scene.render
strips = editor.strips if hasattr(editor, "strips") else editor.sequences  # from Blender 4.4
strip = strips.new_image("frames", str(pictures[0]), channel=1, frame_start=1)
for picture in pictures[1:]:
    strip.elements.append(picture.name)
scene.frame_start, scene.frame_end = 1, len(pictures)

sides = bpy.data.images.load(str(pictures[0])).size
render.resolution_x, render.resolution_y = (side + side % 2 for side in sides)  # as H.264 needs
render.resolution_percentage = 100
render.fps = max(round(float(fps)), 1)
render.fps_base = render.fps / float(fps)
if hasattr(render.image_settings, "media_type"):  # from Blender 5
    render.image_settings.media_type = "VIDEO"
render.image_settings.file_format = "FFMPEG"
render.ffmpeg.format, render.ffmpeg.codec = "MPEG4", "H264"
render.ffmpeg.constant_rate_factor = "HIGH"
render.filepath = without_templates(movie)
bpy.ops.render.render(animation=True)
scratch.cleanup()
