"""The contact sheet, the player and the preview, on pictures that frames have written."""

import os

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest

import cuefarm
from cuegui_py.frame.pictures import Look, Picture, load_picture, studio_views
from tests.cuegui_py.wrangler import LEFT, PLAIN
from tests.support.pictures import write_parts, write_picture

OCIO = """ocio_profile_version: 2
roles: {default: linear, scene_linear: linear}
displays:
  Desk:
    - !<View> {name: Quarter, colorspace: quarter}
colorspaces:
  - !<ColorSpace> {name: linear}
  - !<ColorSpace>
    name: quarter
    from_scene_reference: !<MatrixTransform> {matrix: [0.25,0,0,0, 0,0.25,0,0, 0,0,0.25,0, 0,0,0,1]}
"""


def write_frame(path, grey):
    plane = np.full((18, 32), grey)
    beauty = {f"View.Combined.{each}": plane for each in "RGB"}
    write_parts(path, {"": beauty | {f"View.AO.{each}": plane * 0 + 1 for each in "RGB"}})


def grey_in(viewer):
    content = viewer.canvas.content
    return content.pixelColor(1, 1).red() if isinstance(content, QImage) else None


def test_a_black_frame_is_marked_played_and_rendered_again(shared, wrangler, tmp_path):
    for frame in range(1, 9):
        write_frame(tmp_path / f"made.{frame}.exr", 0.2 * (frame != 5))
    command, outputs = "cp made.{frame}.exr a.{frame}.exr", "a.{frame}.exr"
    job = shared.submit(
        command, name="shot", cwd=tmp_path, frames="1-8", outputs=outputs, check_pictures="warn"
    )
    me, sheet = wrangler, wrangler.panel.pictures.sheet
    me.push(me.alert("shot", "bad pictures", "main 5: black"), "Open")
    me.until(lambda: sheet.current == 5 and isinstance(sheet.pictures.get(5), Picture))
    assert me.until(lambda: sheet.findings)[5].problems == ("black",)

    me.press(sheet, "Left")
    me.press(sheet, "Return")
    player = me.dialog()
    me.until(lambda: grey_in(player.viewer) == 124)
    assert (player.number.text(), player.viewer.passes.currentText()) == (
        "Frame 4",
        "View.Combined",
    )
    QTest.keyClick(player.slider, Qt.Key.Key_Right)
    me.until(lambda: grey_in(player.viewer) == 0 and "black" in player.viewer.caution.text())
    player.viewer.passes.setCurrentText("View.AO")
    me.until(lambda: grey_in(player.viewer) == 255)
    QTest.mouseClick(player.slider, LEFT, PLAIN, QPoint(player.slider.width() - 2, 5))
    assert player.number.text() == "Frame 8"
    seen = []
    player.slider.valueChanged.connect(seen.append)
    QTest.mouseClick(player.play, LEFT)
    me.until(lambda: seen[:3] == [0, 1, 2])
    player.reject()

    write_frame(tmp_path / "made.5.exr", 0.2)
    job.pause()
    me.push(me.alert("shot", "bad pictures", "main 5"), "Render again…")
    me.agree()
    assert "Render again…" not in me.alert("shot", "bad pictures", "Being rendered again").buttons
    job.resume()
    me.until(lambda: not me.window.alerts.all)
    assert [frame.attempts for frame in job.frames()] == [1, 1, 1, 1, 2, 1, 1, 1]


def test_a_dead_frames_file_is_shown_with_a_caution_and_again_when_it_changes(
    shared, wrangler, tmp_path
):
    write_frame(path := tmp_path / "a.exr", 0.2)
    job = shared.submit("false", name="died", cwd=tmp_path, outputs="a.exr", retries=0)
    job.wait(60)
    wrangler.open_job(job, wrangler.panel.pictures)
    wrangler.until(lambda: isinstance(wrangler.panel.pictures.sheet.pictures.get(1), Picture))
    wrangler.panel.frame.tabs.setCurrentWidget(preview := wrangler.panel.frame.preview)
    wrangler.until(lambda: grey_in(preview.viewer) == 124)
    assert "This frame is dead" in preview.viewer.caution.text()
    write_frame(path, 1)
    os.utime(path, (0, 86_400 * 365))
    wrangler.until(lambda: grey_in(preview.viewer) == 255)
    assert "written " in preview.viewer.description.text()
    job.eat()


def test_the_studios_ocio_view_is_used_if_there_is_one(application, tmp_path, monkeypatch):
    def grey(**look):
        return load_picture(str(tmp_path / "a.exr"), Look(**look)).image.pixelColor(0, 0).red()

    write_picture(tmp_path / "a.exr", [[[2, 2, 2]]])
    monkeypatch.delenv("OCIO", raising=False)
    assert (studio_views(), grey()) == ([], 255)
    (tmp_path / "studio.ocio").write_text(OCIO)
    monkeypatch.setenv("OCIO", str(tmp_path / "studio.ocio"))
    view, plain = studio_views()
    assert (view, grey(), grey(stops=-1), grey(view=plain)) == ("Quarter, Desk", 128, 64, 255)
    monkeypatch.setenv("OCIO", str(tmp_path / "absent.ocio"))
    with pytest.raises(cuefarm.Error, match=r"absent\.ocio, which cannot be used"):
        grey()
