"""Runs in Blender for Windows: installs the add-on, submits the open scene, and follows the job."""

import sys
import time

import bpy

bpy.ops.extensions.package_install_files(
    filepath=sys.argv[-1], repo="user_default", enable_on_install=True
)
addon = sys.modules["bl_ext.user_default.cuefarm_blender"]
addon.preferences.preferences().blender = r"C:\Blender\blender.exe"
addon.preferences.preferences().options = r"--output S:\addon\pictures\#### --cores 1"
bpy.context.scene.cuefarm.snapshot = False  # the host's older Blender could not read a copy
bpy.ops.cuefarm.submit()
jobs = addon.job_list.job_list
deadline = time.monotonic() + 90
while not (jobs.jobs and jobs.jobs[0].picture):
    findings = addon.submission.submission_of(bpy.context.scene).findings
    assert all(each.level != "error" for each in findings), findings
    assert not (jobs.jobs and jobs.jobs[0].unseen), jobs.jobs[0].unseen
    assert time.monotonic() < deadline
    for job in jobs.jobs:
        job.is_on_screen = True  # as drawing the panel would say
    addon.registration.tick()
    time.sleep(0.1)
print("\nThe panel shows", jobs.jobs[0].picture[0], flush=True)
addon.registration.unregister()
