"""The add-on that submits a scene from Blender's Render properties.

It runs in Blender's own Python, which may be 3.10, under another name than this package's. So it
imports only the standard library, `bpy` and its own files, and reaches the farm through `cuefarm`.
"""

# Blender reads this without running the file. An extension has a manifest in its place.
bl_info = {
    "name": "Cuefarm",
    "description": "Render on the farm, and follow the job",
    "blender": (3, 4, 0),
    "location": "Properties > Render > Cuefarm",
    "category": "Render",
}


def register() -> None:
    from . import registration

    registration.register()


def unregister() -> None:
    from . import registration

    registration.unregister()
