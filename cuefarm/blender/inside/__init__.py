"""Scripts for Blender. They travel with the job, so a host needs nothing but Blender.

`scripts.py` puts the text of a module in place of a `from cuefarm.blender.inside...` line, so no
two of them may define the same name.
"""
