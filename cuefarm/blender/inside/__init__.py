"""Scripts for Blender. They travel with the job, so a host needs nothing but Blender."""
