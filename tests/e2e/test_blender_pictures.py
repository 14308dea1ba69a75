"""A real render's pictures, clean and with faults planted in them."""

import numpy as np
import OpenImageIO

from tests.support.pictures import cut_short
from tests.support.waiting import until

SHOT = """
    render.resolution_x, render.resolution_y, scene.cycles.samples = 96, 54, 2
    scene.frame_end, scene.cycles.use_animated_seed = 12, True
    render.image_settings.file_format, render.filepath = "OPEN_EXR", "//out/a.##"
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = 0.2, 0.3, 0.4, 1
    write_picture("paint.png")
    paint(cube, image_at("//paint.png"))
    for frame in (1, 12):
        cube.rotation_euler.z = cube.location.y = frame / 10
        for path in ("rotation_euler", "location"):
            cube.keyframe_insert(path, frame=frame)
"""
FAULTS = """
def plant(scene):
    texture = "//lost.png" if scene.frame_current == 9 else "//paint.png"
    bpy.data.images["paint.png"].filepath = texture
    scene.camera.data.clip_end = 1 if scene.frame_current == 3 else 100
    scene.world.node_tree.nodes["Background"].inputs[1].default_value = scene.frame_current != 3
import bpy
bpy.app.handlers.frame_change_pre.append(plant)
"""


def test_four_planted_faults_are_found_and_a_clean_render_has_none(studio, blender):
    path = blender.save(studio.folder, shot=SHOT)["shot"]
    studio.add_agent("a", "--cores", "2")
    options = "--blender", blender.path, "--chunk", "12", "--wait"
    assert "bad picture" not in studio.cli("blender", path, *options, "--name", "clean").stderr
    rows = studio.json("pictures", "clean")
    assert [(row["checked"], row["problems"]) for row in rows] == [(True, [])] * 12

    # The wrapper waits after the render, so that two files can be spoilt before they are checked.
    (wrapper := studio.folder / "hold.sh").write_text(
        '"$@" && touch rendered && until [ -e spoilt ]; do sleep 0.05; done'
    )
    (faults := studio.folder / "faults.py").write_text(FAULTS)
    options = *options[:-1], "--wrapper", f"sh {wrapper}", "--", "--python", faults
    studio.cli("blender", path, "--name", "planted", *options)
    until((studio.folder / "rendered").exists)
    picture = OpenImageIO.ImageBuf(str(path.parent / "out/a.05.exr"))
    picture.setpixel(40, 20, (np.nan, 0, 0))
    assert picture.write(str(path.parent / "out/a.05.exr"))
    cut_short(path.parent / "out/a.07.exr")
    (studio.folder / "spoilt").touch()
    assert "has 4 bad pictures" in studio.cli("wait", "planted").stderr
    rows = studio.json("pictures", "planted", "--bad")
    found = {row["frame"]: row["problems"] for row in rows}
    assert found == {3: ["black"], 5: ["nan"], 7: ["unreadable"], 9: ["jump"]}
    studio.cli("pictures", "planted", "--sheet", "sheet.png")
