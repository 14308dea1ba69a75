"""`cuefarm blender`: a job from a scene. What is in `inside` runs in Blender's own Python."""
