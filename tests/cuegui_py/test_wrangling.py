"""What a wrangler does to jobs and frames, through the window."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

import cuefarm
from tests.cuegui_py.wrangler import CTRL, SHIFT, column, rows
from tests.support.studio import Studio, gated
from tests.support.templates import save, space, step

NEEDS_2G = '[ "$CUE_MEMORY" -ge 2097152 ] || { echo "Error: out of memory"; exit 1; }; echo Saved'
NOWHERE = {"tags": "nowhere"}


def test_a_failing_job_is_found_read_given_memory_retried_and_seen_to_succeed(shared, open_window):
    shared.submit(["true"], name="bystander", **NOWHERE)
    job = shared.submit(NEEDS_2G, name="hungry", frames="1-3", memory="1G", retries=0)
    job.wait(60)  # before the window opens: a finished job is in no snapshot
    me = open_window(shared)
    me.window.jobs.search.setText("failed")
    me.until(lambda: column(me.jobs, "Job") == ["hungry"])
    me.row(me.jobs, Dead="3", **{"Why it waits or failed": "Error: out of memory"})
    me.open_job(job)
    me.until(lambda: "Error: out of memory" in me.log_lines())
    me.window.jobs.search.clear()

    me.panel.tabs.setCurrentWidget(me.panel.layers)
    me.press(me.panel.layers.table, "F2")
    me.agree(memory="2G")
    me.row(me.panel.layers.table, Memory="2G")
    me.press(me.jobs, "R")
    me.agree()
    me.hears("Retrying 3 frames of hungry.")
    me.row(me.jobs, Job="hungry", State="succeeded")

    me.until(lambda: "Saved" in me.log_lines())
    me.log.show_attempt(1)
    me.until(lambda: "Error: out of memory" in me.log_lines())
    me.panel.frame.tabs.setCurrentWidget(me.panel.frame.attempts_tab)
    attempts = me.panel.frame.attempts
    me.row(attempts, Attempt="2", State="succeeded", Booked="2G")
    me.row(attempts, Attempt="1", State="failed", Booked="1G", Exit="1")


def test_a_kill_names_what_it_will_hit_and_a_no_changes_nothing(shared, wrangler, tmp_path):
    first = shared.submit(gated(), name="first", cwd=tmp_path, frames="1-5", cores=8)
    second, spared = (shared.submit(["true"], name=n, **NOWHERE) for n in ("second", "spared"))
    wrangler.click(wrangler.jobs, Job="first", Running="2")
    wrangler.click(wrangler.jobs, CTRL, Job="second")
    wrangler.press(wrangler.jobs, "K")
    question = wrangler.dialog()
    assert "2 running, 4 waiting" in question.message.text()
    assert question.message.text().splitlines()[-2:] == ["first", "second"]
    QTest.keyClick(question, Qt.Key.Key_Return)
    wrangler.until(lambda: not wrangler.dialogs())
    wrangler.press(wrangler.jobs, "P")
    wrangler.row(wrangler.jobs, Job="second", State="paused")
    assert (first.info().state, first.info().frames["dead"]) == ("paused", 0)

    wrangler.press(wrangler.jobs, "K")
    wrangler.agree()
    wrangler.hears("Killed 6 frames of 2 jobs.")
    assert [first.wait(60).state, second.info().state] == ["killed", "killed"]
    assert spared.info().state == "queued"


def test_a_refusal_is_shown_in_words_and_the_form_keeps_what_was_typed(shared, wrangler):
    job = shared.submit(["true"], name="edited", gpus=0.5, **NOWHERE)
    wrangler.open_job(job, layers := wrangler.panel.layers)
    wrangler.press(layers.table, "F2")
    form = wrangler.dialog()
    wrangler.type_in(form.fields, cores="3", gpus="2", memory="16")
    form.go.click()
    wrangler.until(lambda: "Write 16M or 16G" in form.message.text())
    assert [key for key, box in form.fields.inputs.items() if box.property("wrong")] == ["memory"]
    wrangler.agree(memory="16G")
    [layer] = job.layers()
    assert (layer.cores, layer.memory_mib, layer.gpus, layer.gpu_share) == (3, 16384, 2, 0.5)
    assert layer.tags == ("nowhere",)


def test_one_form_edits_several_jobs_and_leaves_what_differs(shared, wrangler):
    jobs = [shared.submit(["true"], name=f"pair{n}", **NOWHERE) for n in (1, 2)]
    jobs[0].edit(max_gpus=4)
    wrangler.until(
        lambda: jobs[0].id in wrangler.live.jobs and wrangler.live.jobs[jobs[0].id].max_gpus
    )
    wrangler.click(wrangler.jobs, Job="pair1")
    wrangler.click(wrangler.jobs, SHIFT, Job="pair2")
    wrangler.press(wrangler.jobs, "F2")
    wrangler.agree(priority="90")
    assert [(job.info().priority, job.info().max_gpus) for job in jobs] == [(90, 4), (90, None)]


def test_frames_are_eaten_from_the_table_and_killed_from_the_map(shared, wrangler):
    job = shared.submit(["true"], name="many", frames="1-100000", **NOWHERE)
    wrangler.open_job(job)
    frames, cells = wrangler.panel.frames, wrangler.panel.map.cells
    assert frames.table.model().rowCount() == 100_000
    frames.search.setText("99998-200000")
    wrangler.until(lambda: len(frames.table.keys) == 3)
    wrangler.press(frames.table, "Ctrl+A")
    wrangler.press(frames.table, "E")
    wrangler.agree()
    wrangler.until(lambda: column(frames.table, "State") == ["eaten"] * 3)

    wrangler.panel.tabs.setCurrentWidget(wrangler.panel.map)
    top = cells._blocks[0].top + 1
    wrangler.click_at(cells, 1 + cells._side, top)
    wrangler.click_at(cells, 1 + 3 * cells._side, top, SHIFT)
    wrangler.press(cells, "K")
    wrangler.agree()
    wrangler.hears("Killed 3 frames.")
    states = [frame.state for frame in job.frames(frames="1-5")]
    assert states == ["waiting", "dead", "dead", "dead", "waiting"]
    wrangler.until(lambda: wrangler.job.frames[1].state == "dead")
    picture, side = cells.viewport().grab().toImage(), cells._side
    cell = [picture.copy(10 + n * side, 9 + top, side, side) for n in (0, 2, 4)]
    assert cell[0] == cell[2] != cell[1]


def test_failures_are_grouped_and_one_cause_is_retried(shared, wrangler, tmp_path):
    script = (
        "[ -e ok ] || { [ {frame} = 3 ] && echo 'no licence' || echo 'missing {frame}.tx'; false; }"
    )
    job = shared.submit(script, name="mixed", cwd=tmp_path, frames="1-4", retries=0)
    wrangler.open_job(job, wrangler.panel.failures)
    table = wrangler.panel.failures.table
    wrangler.row(table, Dead="3", Cause="missing #.tx")
    wrangler.click(table, Dead="1", Cause="no licence")
    wrangler.until(lambda: "no licence" in wrangler.log_lines())
    (tmp_path / "ok").touch()
    wrangler.press(table, "R")
    wrangler.agree()
    wrangler.until(lambda: column(table, "Dead") == ["3"])
    assert [frame.attempts for frame in job.wait(60) and job.frames()] == [1, 1, 2, 1]


def test_a_dependency_is_added_drawn_and_satisfied(shared, wrangler):
    shared.submit(["true"], name="upstream", frames="1-2", **NOWHERE)
    draft = cuefarm.Job("downstream", paused=True, cwd=shared.folder)
    draft.add_layer("movie", ["true"], after=draft.add_layer("comp", ["true"], frames="1-2"))
    job, view = shared.farm.submit(draft), wrangler.panel.dependencies
    wrangler.open_job(job, view)
    wrangler.press(wrangler.jobs, "D")
    wrangler.agree(on_job="upstream", on_layer="main", when="each frame")
    wrangler.click(view.table, For="upstream / main", How="each frame")
    left_to_right = sorted(view.graph.boxes, key=lambda node: view.graph.boxes[node].left())
    assert [node.layer for node in left_to_right] == ["main", "comp", "movie"]
    assert job.info().frames["depend"] == 3
    wrangler.press(view.table, "S")
    wrangler.agree()
    wrangler.row(view.table, How="each frame, satisfied by hand")
    assert job.info().frames["waiting"] == 2


def test_names_and_comments_are_text_and_never_markup(shared, wrangler):
    job = shared.submit(["true"], name="<b>&amp;<img src=x>", **NOWHERE)
    wrangler.open_job(job, wrangler.panel.history)
    wrangler.press(wrangler.jobs, "C")
    labels = wrangler.window.findChildren(QLabel)
    naming = [label for label in labels if job.name in label.text()]
    assert len(naming) == 2  # the job's title and the dialog's
    assert {label.textFormat() for label in naming} == {Qt.TextFormat.PlainText}
    wrangler.agree(text="<h1>Mind the GPU</h1>")
    row = wrangler.row(table := wrangler.panel.history, What="“<h1>Mind the GPU</h1>”")
    (tip := QTextDocument()).setHtml(table.model().index(row, 2).data(Qt.ItemDataRole.ToolTipRole))
    assert tip.toPlainText() == rows(table)[row]["What"]


def test_the_submit_dialog_checks_as_one_types_and_says_whether_it_fits(shared, wrangler):
    wrangler.window.submit.click()
    dialog = wrangler.dialog()

    def says(words):
        wrangler.until(lambda: words in dialog.message.text())

    wrangler.type_in(dialog.job, name="typed", cwd=str(shared.folder))
    wrangler.type_in(first := dialog.layers[0], command="echo {frame}", frames="1-")
    says("frames '1-' is not a range")
    assert (dialog.go.isEnabled(), first.inputs["frames"].property("wrong")) == (False, True)
    wrangler.type_in(first, frames="1-2", cores="999")
    says("The farm cannot run 1 layer.")
    wrangler.type_in(first, cores="", command="echo")
    says("its command never mentions the frame")
    wrangler.type_in(first, command="echo {frame} | tee log")
    says("pipefail")
    wrangler.type_in(first, command="echo {frame}")
    dialog.add.click()
    wrangler.type_in(dialog.layers[1], command="true", after="the layer before")
    says("It fits the farm, and can start now.")
    wrangler.agree()
    wrangler.row(wrangler.jobs, Job="typed", State="succeeded", Frames="3")
    assert [job.name for job in wrangler.jobs.selected_records()] == ["typed"]
    assert [(d.layer, d.on_layer) for d in shared.farm.job("typed").dependencies()] == [
        ("layer2", "main")
    ]


def test_the_submit_dialog_shows_what_the_house_rules_would_change(open_window, tmp_path):
    (tmp_path / "rules.py").write_text("def submit(job, user): job.priority = 80")
    (tmp_path / "job.yaml").write_text("{name: filed, layers: [{name: a, command: 'true'}]}")
    with Studio(tmp_path, "--policy", tmp_path / "rules.py") as studio:
        (wrangler := open_window(studio)).window.submit.click()
        (dialog := wrangler.dialog()).use_file(str(tmp_path / "job.yaml"))
        wrangler.until(lambda: "changed priority from 50 to 80." in dialog.message.text())
        assert dialog.go.isEnabled()


@pytest.mark.parametrize(("text", "words"), [("name: [", "job.yaml"), (None, "It fits")])
def test_the_submit_dialog_takes_a_job_file(wrangler, tmp_path, text, words):
    good = "{name: filed, layers: [{name: a, command: 'true'}]}"
    (tmp_path / "job.yaml").write_text(text or good)
    wrangler.window.submit.click()
    (dialog := wrangler.dialog()).use_file(str(tmp_path / "job.yaml"))
    wrangler.until(lambda: words in dialog.message.text())
    assert dialog.go.isEnabled() == (text is None)


def test_a_bundle_is_submitted_with_parameters_and_its_frames_show_theirs(wrangler, tmp_path):
    tasks = space(Frame=("INT", "1-{{Param.Last}}"), Eye=("STRING", ["L", "R"]))
    definitions = [{"name": name, "type": "INT"} for name in ("Last", "Take")]
    more = {"name": "take {{Param.Take}}", "parameterDefinitions": definitions}
    path = save(tmp_path / "template.yaml", step(parameterSpace=tasks), **more)
    (tmp_path / "parameter_values.yaml").write_text(
        "parameterValues: [{name: Take, value: 4},"
        " {name: 'deadline:targetTaskRunStatus', value: SUSPENDED}]"
    )
    wrangler.window.submit.click()
    (dialog := wrangler.dialog()).use_file(str(path))
    wrangler.until(lambda: "parameters: Last" in dialog.message.text())
    wrangler.type_in(dialog.parameters, parameters="Last=3")
    wrangler.until(dialog.go.isEnabled)
    wrangler.agree()
    wrangler.row(wrangler.jobs, Job="take 4")
    wrangler.panel.tabs.setCurrentWidget(frames := wrangler.panel.frames)
    wrangler.click(frames.table, Frame="4", Parameters="Frame=2  Eye=R")


def test_a_layer_is_switched_to_a_measured_share_and_says_what_it_has_learned(shared, wrangler):
    job = shared.submit(["true"], name="measured", gpus=1, **NOWHERE)
    wrangler.open_job(job, layers := wrangler.panel.layers)
    wrangler.press(layers.table, "F2")
    wrangler.agree(gpu_share="auto")
    wrangler.row(layers.table, GPUs="1 (auto)")
    wrangler.until(lambda: "GPU share: Its frames take whole cards until" in layers.detail.text())
    wrangler.press(layers.table, "F2")
    wrangler.agree(gpus="2")
    wrangler.row(layers.table, GPUs="2 (auto)")
