"""Checks a Blender scene, and works out its layers. `inside` runs in Blender's own Python."""
