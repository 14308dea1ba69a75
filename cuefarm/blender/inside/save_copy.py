"""Saves a copy of the open scene, whose relative paths still lead to the same files."""

import os

import bpy

bpy.ops.wm.save_as_mainfile(filepath=os.environ["CUE_BLENDER_COPY"], copy=True, relative_remap=True)
print("\nCUEFARM {}")
