"""The window sends only what was meant, shows the right evidence, and hides nothing.

One farm and one window serve all of these, so each test has jobs and hosts of its own.
"""

from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from PySide6.QtCore import QSettings, Qt
from PySide6.QtGui import QStandardItemModel
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QHeaderView

import cuefarm
from cuegui_py.layout import restore_layout, save_layout
from cuegui_py.widgets.basics import text_width
from cuegui_py.widgets.columns import PADDING
from tests.cuegui_py.wrangler import CTRL, LEFT, Wrangler, column
from tests.support.scripted_host import ScriptedHost

NOWHERE = {"tags": "nowhere"}
WHY = "Why it waits or failed"
TWICE = (
    "seq 20; echo took $$; [ -e ran ] && echo Saved || { touch ran; "
    "echo 'frame 1: cannot open wood.tx'; echo 'Warning: failed to tidy up'; false; }"
)


@pytest.fixture(scope="module")
def window(application, shared, tmp_path_factory):
    with ExitStack() as stack:
        for name in ("render2", "render10"):
            stack.enter_context(ScriptedHost(shared, name, cards=[24], tags=("linux",)))
            shared.farm.host(name).lock()
        path = tmp_path_factory.mktemp("gui") / "gui.ini"
        settings = QSettings(str(path), QSettings.Format.IniFormat)
        wrangler = Wrangler(None, settings, lambda: cuefarm.connect(config=shared.config))
        stack.callback(wrangler.window.deleteLater)
        stack.callback(wrangler.window.close)
        yield wrangler


@pytest.fixture
def me(window, qtbot):
    window.qtbot = qtbot
    window.until(lambda: window.live.is_current)
    window.window.show_page(window.window.jobs)
    yield window
    window.window.jobs.search.clear()
    for dialog in window.dialogs():
        dialog.reject()


def says(me, dialog, words):
    me.until(lambda: words in dialog.message.text())


def closes(me):
    me.until(lambda: not me.dialogs())


def search(box, text):
    box.selectAll()
    QTest.keyClicks(box, text)


def select(me, *names):
    me.click(me.jobs, Job=names[0])
    for name in names[1:]:
        me.click(me.jobs, CTRL, Job=name)


def shown(table):
    return [c.title for n, c in enumerate(table.columns) if not table.isColumnHidden(n)]


def test_typing_replaces_a_priority_and_a_sign_changes_each_jobs_own(shared, me):
    jobs = [shared.submit(["true"], name=f"rank{n}", **NOWHERE) for n in (1, 2)]
    for names, text, after in (
        (["rank1"], "90", [90, 50]),
        (["rank1", "rank2"], "+10", [100, 60]),
        (["rank1", "rank2"], "-70", [30, -10]),
        (["rank1"], "=-5", [-5, -10]),
    ):
        select(me, *names)
        me.press(me.jobs, "F2")
        me.type_blind(f"{text}\n")
        closes(me)
        assert [job.info().priority for job in jobs] == after


def test_a_relative_change_that_some_refuse_is_not_made_twice_to_the_others(shared, me):
    low, high = (shared.submit(["true"], name=n, **NOWHERE) for n in ("low", "high"))
    select(me, "low", "high")
    me.press(me.jobs, "F2")
    me.type_in((form := me.dialog()).fields, priority="+1")
    high.edit(priority=1_000_000)
    QTest.mouseClick(form.go, LEFT)
    says(me, form, "Apply now goes only to high.")
    high.edit(priority=7)
    me.agree()
    assert [low.info().priority, high.info().priority] == [51, 8]


def test_layers_are_changed_across_jobs_and_no_tag_goes_unnamed(shared, me):
    jobs = []
    for name, memory in (("across1", "1G"), ("across2", None)):
        draft = cuefarm.Job(name, cwd=shared.folder)
        draft.add_layer("beauty", ["true"], memory=memory, tags=["nowhere", name])
        draft.add_layer("comp", ["true"], **NOWHERE)
        jobs.append(shared.farm.submit(draft))
    select(me, "across1", "across2")
    me.press(me.jobs, "Shift+F2")
    me.type_in((form := me.dialog()).fields, memory="x2", layers="baeuty")
    QTest.mouseClick(form.go, LEFT)
    says(me, form, "No layer has such a name")
    me.type_in(form.fields, layers="b*", tags="nowhere")
    QTest.mouseClick(form.go, LEFT)
    says(me, form, "tags will lose across1, across2.")
    me.type_in(form.fields, tags="+big")
    QTest.mouseClick(form.go, LEFT)
    says(me, form, "It can never fit")
    me.agree()
    assert [[(x.memory_mib, x.tags[1:]) for x in job.layers()] for job in jobs] == [
        [(2048, ("across1", "big")), (None, ())],
        [(512, ("across2", "big")), (None, ())],
    ]


def test_an_edit_that_could_never_fit_is_questioned_first(shared, me):
    job = shared.submit(["true"], name="outgrown", gpus=1, frames="1-2")
    me.open_job(job, layers := me.panel.layers)
    me.row(layers.table, Memory="256M")
    me.press(layers.table, "F2")
    me.type_in((form := me.dialog()).fields, gpu_memory="96G")
    QTest.mouseClick(form.go, LEFT)
    says(me, form, "It can never fit")
    assert form.rect().contains(form.fields.geometry())
    assert (form.go.text(), job.layers()[0].gpu_memory_mib) == ("Apply anyway", None)
    me.agree()
    assert job.layers()[0].gpu_memory_mib == 96 * 1024
    job.kill()


def test_hosts_keep_their_own_tags_and_enter_never_cancels(shared, me):
    hosts = [shared.farm.host(name) for name in ("render2", "render10")]
    for host, tag in zip(hosts, ("quiet", "ssd"), strict=True):
        host.set(tags=tag)
    me.window.show_page(me.window.hosts)
    me.row(table := me.window.hosts.table, Tags="linux, quiet")
    assert column(table, "Host") == ["a", "render2", "render10"]
    me.click(table, Tags="linux, ssd")
    me.click(table, CTRL, Host="render2")
    me.press(table, "F2")
    form = me.type_blind("\tnuke\tlinux\n")
    says(me, form, "'linux' is given by the agent of render2")
    me.agree(untags="ssd")
    assert [x.info().tags for x in hosts] == [("linux", "quiet", "nuke"), ("linux", "nuke")]

    me.press(table, "F2")
    says(me, me.type_blind("heavy\n"), "There is no pool 'heavy'.")
    me.dialog().reject()
    me.choose(me.window.hosts.verbs.menu, "Give back to its owner…")
    me.type_blind("\t2h\n")
    closes(me)
    assert "for 2h" in hosts[0].info().reclaimed
    for host in hosts:
        host.lend()
    for card in shared.farm.gpus():
        me.until(lambda card=card: "Its host is locked" in me.live.cards.explain(card.uuid))


def test_a_change_is_not_taken_for_a_limits_new_value(shared, me):
    shared.farm.limit("nuke").set(seats=10)
    me.window.show_page(page := me.window.farm)
    me.show_tab(page.parts, limits := page.settings["Limits"])
    me.click(limits.table, Name="nuke")
    me.press(limits.table, "F2")
    says(me, me.type_blind("+2\n"), "Write its new value.")
    assert [limit.seats for limit in shared.farm.limits()] == [10]


def test_the_submit_form_keeps_its_draft_and_questions_a_new_show(shared, me):
    shared.submit(["true"], name="known", show="dune", **NOWHERE)
    QTest.mouseClick(me.window.submit, LEFT)
    dialog = me.type_blind("drafted\tdnue")
    me.type_in(dialog.layers[0], command="true")
    says(me, dialog, "no show 'dnue' yet, so this would make it. Did you mean 'dune'?")
    assert dialog.message.property("tone") == "warn"
    assert "dune" in me.until(dialog.job.inputs["show"].completer).model().stringList()
    QTest.keyClick(dialog, Qt.Key.Key_Escape)
    closes(me)
    QTest.mouseClick(me.window.submit, LEFT)
    dialog = me.dialog()
    assert dialog.job.values()["name"] == "drafted"
    assert not dialog.layers[0].inputs["timeout"].isVisible()
    dialog.layers[0].inputs["timeout"].setText("soon")
    me.until(dialog.layers[0].inputs["timeout"].isVisible)
    QTest.mouseClick(dialog.start_again, LEFT)
    assert me.dialog().job.values()["name"] == ""


def test_a_stray_letter_can_be_undone_or_asks_first(shared, me):
    job = shared.submit(["true"], name="stray", frames="1-2", **NOWHERE)
    job.kill(frames=1)
    me.click(me.jobs, Job="stray", Dead="1")
    me.press(me.jobs, "R")
    me.type_blind("\n")
    closes(me)
    me.press(me.jobs, "P")
    me.row(me.jobs, Job="stray", State="paused", **{WHY: "it was killed by a wrangler"})
    me.until(me.window.undo.isVisible)
    QTest.mouseClick(me.window.undo, LEFT)
    me.hears("Resumed stray.")
    assert (job.info().state != "paused", job.info().frames["dead"]) == (True, 1)

    me.window.show_page(me.window.hosts)
    me.click(table := me.window.hosts.table, Host="a")
    me.press(table, "D")
    me.hears("Draining a.")
    me.press(table, "Ctrl+Z")
    me.hears("Unlocked a.")


def test_a_held_frame_is_opened_said_to_need_a_wrangler_and_warns_of_running_twice(shared, me):
    with ScriptedHost(shared, "lost", tags=("doomed",)):
        job = shared.submit("x {frame}", name="once", frames="1-2", tags="doomed", on_lost="hold")
        job.mark_done(frames=1)
        me.until(lambda: job.info().frames["running"] == 1 and job.frames()[1].state == "running")
    me.until(lambda: shared.host_state("lost") != "up")
    shared.farm.host("lost").remove()
    me.row(me.jobs, Job="once", State="held")
    me.open_job(job, me.panel.frames)
    me.until(lambda: "It needs a wrangler" in me.panel.header.reason.text())
    assert (me.job.chosen, me.panel.header.reason.property("tone")) == (1, "bad")
    me.press(me.panel.frames.table, "R")
    assert "1 held frame may run twice" in me.dialog().message.text()


def test_the_clicked_attempt_is_shown_and_compared_with_another(shared, me, tmp_path):
    job = shared.submit(TWICE, name="twice", cwd=tmp_path, retries=0)
    job.wait(60)
    job.retry()
    job.wait(60)
    me.window.show_page(me.window.hosts)
    me.click(me.window.hosts.table, Host="a")
    me.double_click(me.window.hosts.frames, Job="twice", Attempt="1")
    me.until(lambda: "frame 1: cannot open wood.tx" in me.log_lines())
    QTest.mouseClick(me.log.buttons["error"], LEFT)
    [mark] = me.until(me.log.text.extraSelections)
    assert mark.cursor.block().text() == "frame 1: cannot open wood.tx"

    panel = me.panel.frame
    me.show_tab(panel.tabs, panel.attempts_tab)
    me.click(panel.attempts, Attempt="2")
    me.show_tab(panel.tabs, me.log)
    me.until(lambda: "Saved" in me.log_lines())
    QTest.mouseClick(me.log.buttons["error"], LEFT)
    [mark] = me.until(me.log.text.extraSelections)
    assert (mark.cursor.block().text(), me.log.status.text()[:7]) == ("Saved", "No line")

    def differing():
        lines = panel.comparison.text.toPlainText().splitlines()
        return [x for x in lines if x[0] in "+-" and "[cuefarm]" not in x]

    me.show_tab(panel.tabs, panel.comparison)
    told = ["- frame 1: cannot open wood.tx", "- Warning: failed to tidy up", "+ Saved"]
    assert me.until(differing) == told
    assert "lines that both have" in panel.comparison.text.toPlainText()
    panel.comparison.ignore_figures.click()
    me.until(lambda: [x[:6] for x in differing() if "took" in x] == ["- took", "+ took"])
    me.show_tab(panel.tabs, me.log)


def test_a_cause_lists_only_its_frames_and_the_next_job_is_not_filtered(shared, me):
    script = "[ {frame} -le 2 ] && echo 'no licence' || echo 'no texture'; false"
    job = shared.submit(script, name="two causes", frames="1-4", retries=0)
    chunked = shared.submit("x {start} {end}", name="chunked", frames="1-100", chunk=50, **NOWHERE)
    waiting = cuefarm.Job("stranded", cwd=shared.folder, after=job)
    waiting.add_layer("main", ["true"])
    shared.farm.submit(waiting)
    job.wait(60)
    me.open_job(job, me.panel.failures)
    me.double_click(me.panel.failures.table, Cause="no texture")
    frames = me.panel.frames
    assert (column(frames.table, "Frame"), frames.isVisible()) == (["3", "4"], True)
    QTest.mouseClick(frames.show_all, LEFT)
    assert column(frames.table, "Note") == ["no licence"] * 2 + ["no texture"] * 2
    for text, found in (("1,3", ["1", "3"]), ("2-4x2", ["2", "4"]), ("licence", ["1", "2"])):
        search(frames.search, text)
        me.until(lambda found=found: column(frames.table, "Frame") == found)
    me.show_tab(me.panel.tabs, me.panel.failures)
    me.double_click(me.panel.failures.table, Cause="no texture")

    me.open_job(chunked)
    me.row(me.jobs, Job="chunked", Frames="2 chunks")
    assert column(frames.table, "Frame") == ["1", "51"]
    search(frames.search, "57")
    me.until(lambda: column(frames.table, "Frame") == ["51"])
    frames.search.clear()
    me.press(me.jobs, "K")
    me.agree()
    me.row(me.jobs, Job="chunked", Dead="2")
    me.press(me.jobs, "E")
    me.agree()
    me.row(me.jobs, Job="chunked", State="eaten")
    me.show_tab(me.panel.tabs, me.panel.layers)
    me.row(me.panel.layers.table, State="eaten")

    me.click(me.jobs, Job="stranded")
    me.until(lambda: "Retry or eat those" in me.panel.header.reason.text())
    assert me.panel.header.reason.property("tone") == "bad"


def test_a_search_finds_a_job_that_has_left_the_active_list_and_can_be_saved(shared, me, tmp_path):
    job, page = shared.submit(["true"], name="long gone"), me.window.jobs
    me.row(me.jobs, Job="long gone", State="succeeded")
    ended = datetime.now(UTC) - timedelta(minutes=6)
    me.live.jobs[job.id] = replace(job.info(), finished_at=ended)
    me.jobs.rearrange()
    assert job.id not in me.jobs.keys
    search(page.search, "long gone")
    me.until(lambda: me.jobs.keys == [job.id])

    hidden = shared.submit(["true"], name="led to", **NOWHERE)
    me.until(lambda: hidden.id in me.live.jobs)
    me.window.context.job_wanted.emit(hidden.id, None)
    assert me.jobs.selected_keys() == [hidden.id]

    me.choose(page.saved.choices, "Save this filter…")
    me.type_blind("R&D\n")
    closes(me)
    me.choose(me.jobs.fitting.menu, "Id")
    me.choose(me.jobs.fitting.menu, "Priority")
    save_layout(
        me.window, settings := QSettings(str(tmp_path / "a.ini"), QSettings.Format.IniFormat)
    )
    me.choose(me.jobs.fitting.menu, "Fit the columns by themselves")
    assert ("Id" in shown(me.jobs), "Priority" in shown(me.jobs)) == (False, True)
    me.choose(page.saved.choices, "Forget “R&&D”")
    assert page.saved.saved() == "{}"
    page.search.clear()

    restore_layout(me.window, settings)
    assert ("Id" in shown(me.jobs), "Priority" in shown(me.jobs)) == (True, False)
    me.choose(page.saved.choices, "R&&D")
    me.until(lambda: me.jobs.keys == [job.id] and page.search.text())
    me.choose(me.jobs.fitting.menu, "Fit the columns by themselves")


def test_the_columns_that_the_first_release_saved_are_taken_over(me, tmp_path):
    header, model = QHeaderView(Qt.Orientation.Horizontal), QStandardItemModel(0, 13)
    header.setModel(model)
    header.resizeSection(0, 333)
    header.moveSection(10, 1)
    header.setSortIndicator(11, Qt.SortOrder.DescendingOrder)
    settings = QSettings(str(tmp_path / "a.ini"), QSettings.Format.IniFormat)
    settings.setValue("tables/jobs-13", header.saveState())
    restore_layout(me.window, settings)
    now, titles = me.jobs.horizontalHeader(), [each.title for each in me.jobs.columns]
    places = now.logicalIndex(1), now.sortIndicatorSection(), now.logicalIndex(len(titles) - 1)
    assert (now.sectionSize(0), [titles[n] for n in places]) == (
        333,
        ["Priority", "Time left", WHY],
    )
    me.jobs.sortByColumn(-1, Qt.SortOrder.AscendingOrder)
    me.choose(me.jobs.fitting.menu, "Fit the columns by themselves")


def test_long_names_get_their_room_and_a_copy_can_be_told_from_its_original(shared, me):
    name = "dune_sq010_sh0420_lighting_beauty_v012_comp"
    draft = cuefarm.Job(name, cwd=shared.folder, due="+1h")
    draft.add_layer("main", ["true"], **NOWHERE)
    job = shared.farm.submit(draft)
    search(me.window.jobs.search, "sh0420")
    me.until(lambda: me.jobs.keys == [job.id])
    me.window.resize(1600, 950)
    me.until(lambda: me.jobs.columnWidth(0) >= text_width(name) + 2 * PADDING)
    assert {"Submitted", "Due"} <= set(shown(me.jobs))
    assert "Bad pictures" not in shown(me.jobs)
    me.window.resize(1366, 768)
    me.until(lambda: me.jobs.width() < 1400)
    assert me.jobs.horizontalHeader().length() == me.jobs.viewport().width()
    me.jobs.setColumnWidth(1, 20)
    assert "default" in me.jobs.model().index(0, 1).data(Qt.ItemDataRole.ToolTipRole)
    me.choose(me.jobs.fitting.menu, "Fit the columns by themselves")


def test_all_that_was_submitted_is_copied_with_its_secrets_only_on_request(shared, me):
    first = shared.submit(["true"], name="first of all", **NOWHERE)
    draft = cuefarm.Job(
        "detailed", cwd=shared.folder, env={"KEY": "s3cret"}, metadata={"task": "<b>7"}, after=first
    )
    command = ["echo", "two words", "x" * 3000]
    draft.add_layer("main", command, outputs="a.{frame}.exr", setup=["warm", "up"], env={"B": "bb"})
    job, details = shared.farm.submit(draft), me.panel.details
    me.open_job(job)
    me.show_tab(me.panel.tabs, details)
    me.until(details.reveal.isVisible)

    def copied():
        QTest.mouseClick(details.copy_all, LEFT)
        assert QApplication.clipboard().text() == details.text.toPlainText()
        return QApplication.clipboard().text()

    facts = [job.id, str(shared.folder), "task=<b>7", "waits for first of all", "a.{frame}.exr"]
    facts += [f"echo 'two words' {'x' * 3000}", "warm up", "KEY=••••••", "B=••••••"]
    assert [fact for fact in facts if fact not in copied()] == []
    QTest.keyClick(details.reveal, Qt.Key.Key_Space)
    assert ("KEY=s3cret" in copied(), "B=bb" in copied()) == (True, True)
    me.open_job(first)
    assert not details.reveal.isChecked()
