"""Run inside Blender by `blender_turntable.py`: saves a scene of a head that turns once."""

import math
import sys

import bpy

FRAMES = 24

scene = bpy.context.scene
bpy.data.objects.remove(bpy.data.objects["Cube"])
bpy.ops.mesh.primitive_plane_add(size=40, location=(0, 0, -1.8))
bpy.ops.mesh.primitive_monkey_add(size=3.4)
head = bpy.context.object
paint = bpy.data.materials.new("paint")
paint.diffuse_color = (0.9, 0.35, 0.05, 1)
head.data.materials.append(paint)
for frame in range(1, FRAMES + 1):
    head.rotation_euler.z = math.tau * frame / FRAMES
    head.keyframe_insert("rotation_euler", frame=frame)

scene.frame_end = FRAMES
scene.render.engine = "CYCLES"
scene.render.resolution_x, scene.render.resolution_y = 320, 180
scene.cycles.samples = 16
scene.cycles.use_denoising = False  # Debian's build has no denoiser
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
