"""A frame's log and picture, and the plots."""

from pathlib import Path

import numpy as np
import pytest
from PySide6.QtGui import QImage

import cuefarm
from cuefarm.model.agent_messages import LOG_PART_BYTES
from cuegui_py import theme
from cuegui_py.frame.pictures import Look, load_picture
from cuegui_py.job.plots import outliers
from cuegui_py.live import logs
from tests.support.pictures import write_picture
from tests.support.studio import gated

pytestmark = pytest.mark.e2e


def marked(me):
    return [each.cursor.block().text() for each in me.log.text.extraSelections()]


def test_a_log_is_followed_live_as_text_with_its_errors_marked(shared, wrangler, tmp_path):
    command = r"printf '<b>Start</b> \033[31mred\033[0m\n'; " + gated("echo 'FATAL: the end'")
    wrangler.open_job(shared.submit(command, name="chatty", cwd=tmp_path))
    wrangler.until(lambda: "<b>Start</b> red" in wrangler.log_lines())
    (tmp_path / "open").touch()
    wrangler.until(lambda: "FATAL: the end" in wrangler.log_lines())

    def colours(line):
        block = wrangler.log.text.document().findBlockByNumber(wrangler.log_lines().index(line))
        return [each.format.foreground().color() for each in block.layout().formats()]

    assert (colours("FATAL: the end"), colours("<b>Start</b> red")) == ([theme.colour("bad")], [])


def test_a_log_of_a_gigabyte_opens_without_being_read(shared, wrangler, monkeypatch):
    job = shared.submit(["true"], name="huge")
    job.wait(60)
    with Path(job.frames()[0].log_path).open("r+b") as log:  # sparse, so it takes no room
        log.seek(2**29)
        log.write(b"\n" + b"the middle\n" * 20_000)
        log.seek(2**30)
        log.write(b"\n" + b"".join(b"line %d\n" % n for n in range(5000)))
    fetched, read_log = [], cuefarm.SubmittedJob.read_log

    def counting(*arguments, **options):
        fetched.append(len((part := read_log(*arguments, **options)).data))
        return part

    monkeypatch.setattr(cuefarm.SubmittedJob, "read_log", counting)
    wrangler.open_job(job)
    wrangler.until(lambda: wrangler.log_lines()[-1:] == ["line 4999"])
    first = wrangler.log_lines()[0]
    wrangler.log.text.verticalScrollBar().setValue(0)
    wrangler.until(lambda: wrangler.log_lines()[0] != first)
    assert wrangler.log.text.firstVisibleBlock().text() == first
    wrangler.log.place.setValue(wrangler.log.place.maximum() // 2)
    wrangler.until(lambda: wrangler.log.text.firstVisibleBlock().text() == "the middle")
    assert (wrangler.log.status.text(), sum(fetched) < 2**20) == ("1G in all", True)


def test_a_search_goes_through_the_whole_log_and_round_its_end(shared, wrangler):
    job = shared.submit(["true"], name="haystack")
    job.wait(60)
    hay = b"hay\n" * (LOG_PART_BYTES // 4 - 1)  # so that the first needle spans two reads
    needles = "ÉTÉ needle 1\n".encode(), b"Error: worse\n", "été NEEDLE 2\n".encode()
    Path(job.frames()[0].log_path).write_bytes(hay + hay.join(needles) + hay)
    wrangler.open_job(job)
    wrangler.until(wrangler.log_lines)
    wrangler.log.search.setText("Été needle")
    for button, line in (
        ("later", "ÉTÉ needle 1"),
        ("later", "été NEEDLE 2"),
        ("error", "Error: worse"),
        ("earlier", "ÉTÉ needle 1"),
        ("earlier", "été NEEDLE 2"),
    ):
        wrangler.log.buttons[button].click()
        wrangler.until(lambda line=line: marked(wrangler) == [line])
    wrangler.log.search.setText("[pitchfork")
    wrangler.log.buttons["later"].click()
    wrangler.until(lambda: wrangler.log.status.text() == "Not found.")


def test_a_line_without_an_end_is_folded_between_characters(shared):
    job = shared.submit(["true"], name="endless")
    job.wait(60)
    Path(job.frames()[0].log_path).write_text("x" + "日本" * 2000)
    lines = logs.excerpt(shared.farm, logs.Log(job.id, "main", 1, 1), None).lines
    assert ("".join(lines), len(lines)) == ("x" + "日本" * 2000, 12)


def test_a_finished_frames_pictures_are_previewed(shared, wrangler, tmp_path):
    kinds = {"a.0002.exr": "half", "a.0002.png": "uint8", "a.0002.jpg": "uint8"}
    for name, kind in kinds.items():
        write_picture(tmp_path / name, [[[0.2, 0.2, 0.2]] * 6] * 4, kind)
    outputs = [name.replace("0002", "{frame:04}") for name in [*kinds, "absent.png"]]
    job = shared.submit(["true"], name="pictured", cwd=tmp_path, frames=2, outputs=outputs)
    wrangler.open_job(job)
    wrangler.panel.frame.tabs.setCurrentWidget(preview := wrangler.panel.frame.preview)

    def shows(grey):
        canvas = preview.viewer.canvas
        wrangler.until(
            lambda: isinstance(canvas.content, QImage) and preview.viewer.description.text()
        )
        assert (canvas.content.width(), canvas.content.pixelColor(1, 1).red()) == (6, grey)

    shows(124)  # 0.2 is linear in an EXR, and already encoded in the others
    preview.viewer.exposure.setValue(1)
    shows(170)
    for index in (1, 2):
        preview.files.setCurrentIndex(index)
        shows(51)
    preview.files.setCurrentIndex(3)
    wrangler.until(lambda: "absent.png is not there" in str(preview.viewer.canvas.content))


def test_without_the_storage_the_farms_thumbnail_is_previewed(shared, wrangler, tmp_path):
    write_picture(tmp_path / "a.exr", [[[0.2, 0.2, 0.2]] * 320] * 4)
    job = shared.submit(["true"], name="far", cwd=tmp_path, outputs="a.exr", check_pictures="warn")
    job.wait(60)
    (tmp_path / "a.exr").unlink()
    wrangler.open_job(job)
    wrangler.panel.frame.tabs.setCurrentWidget(preview := wrangler.panel.frame.preview)
    wrangler.until(lambda: "thumbnail" in preview.viewer.description.text())
    image = preview.viewer.canvas.content
    assert (image.width(), image.pixelColor(1, 1).red()) == (160, 124)


def test_odd_pictures_are_shown_or_refused_in_words(tmp_path):
    write_picture(tmp_path / "depth.exr", [[[np.nan], [np.inf], [-1]]], "float")
    image, description, *_ = load_picture(str(tmp_path / "depth.exr"), Look())
    assert [image.pixelColor(x, 0).name() for x in range(3)] == ["#00ff00", "#00ff00", "#000000"]
    assert description == "3 x 1, float, 2 NaN or infinite, in green"
    (tmp_path / "cut.exr").write_bytes((tmp_path / "depth.exr").read_bytes()[:100])
    with pytest.raises(cuefarm.Error, match=r"cut\.exr cannot be shown"):
        load_picture(str(tmp_path / "cut.exr"), Look())


def test_the_plots_name_the_frame_that_took_far_longer(shared, wrangler):
    job = shared.submit("sleep $(({frame} == 4 ? 3 : 1))", name="uneven", frames="1-7")
    job.wait(60)
    wrangler.open_job(job, plots := wrangler.panel.plots)
    wrangler.until(lambda: "1 outlier: 4 (" in plots.time.caption.text())


@pytest.mark.parametrize(
    ("values", "odd"),
    [
        ([10, 11, 9, 10, 40, 1], [4, 5]),
        ([10, 10, 10, 10, 11], []),
        ([1, 20, 40, 60, 80], []),
        ([1, 99], []),
    ],
)
def test_an_outlier_is_far_from_a_group_that_is_close(values, odd):
    assert np.flatnonzero(outliers(np.array(values, float))).tolist() == odd
