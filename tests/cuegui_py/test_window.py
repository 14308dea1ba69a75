"""The connection, the layout, and holding still."""

import signal

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

import cuefarm
from cuegui_py import theme
from cuegui_py.live import farm as live_farm
from tests.cuegui_py.wrangler import CTRL, column

pytestmark = pytest.mark.e2e

NOWHERE = {"tags": "nowhere"}


def test_a_lost_server_shows_a_banner_and_stale_data_until_it_is_back(
    studio, open_window, monkeypatch
):
    job = studio.submit(["true"], name="before", frames="1-3")
    me = open_window(studio)
    me.open_job(job)
    window = me.window
    studio.server.kill()
    me.until(window.outage.isVisible)
    assert ("stale" in window.outage.label.text(), window.veil.isVisible()) == (True, True)
    assert column(me.jobs, "Job") == ["before"]
    me.until(lambda: not window.jobs.verbs.actions["Kill"].isEnabled())

    studio.server.start()
    job.eat(frames=2)
    studio.submit(["true"], name="after")
    me.until(lambda: column(me.jobs, "Job") == ["before", "after"])
    me.until(lambda: column(me.panel.frames.table, "State") == ["waiting", "eaten", "waiting"])
    assert (window.outage.isVisible(), window.veil.isVisible()) == (False, False)
    assert me.jobs.selected_keys() == [job.id]

    monkeypatch.setattr(live_farm, "_SILENCE_SECONDS", 1.5)
    studio.server.process.send_signal(signal.SIGSTOP)
    try:
        me.until(lambda: "stopped answering" in window.outage.label.text())
    finally:
        studio.server.process.send_signal(signal.SIGCONT)
    me.until(window.outage.isHidden)


def test_with_no_farm_configured_it_asks_for_one(shared, open_window, monkeypatch, tmp_path):
    for name in ("CUEFARM_CONFIG", "CUEFARM_ADDRESS", "CUEFARM_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    me = open_window(None)
    dialog = me.dialog()
    me.type_in(dialog.fields, address=shared.address, token="wrong")
    dialog.go.click()
    me.until(lambda: "refused the token" in dialog.message.text())
    me.agree(token=shared.token)
    me.until(lambda: me.live.is_current and me.window.outage.isHidden())
    with cuefarm.connect() as farm:
        assert farm.address == shared.address
    assert (tmp_path / "cuefarm/client.toml").stat().st_mode & 0o777 == 0o600


def test_selection_and_scroll_position_hold_still_as_rows_come_go_and_move(shared, wrangler):
    jobs = [shared.submit(["true"], name=f"still{n:02}", **NOWHERE) for n in range(10, 70)]
    wrangler.window.jobs.search.setText("still")
    (table := wrangler.jobs).sortByColumn(0, Qt.SortOrder.AscendingOrder)
    wrangler.open_job(jobs[0])  # which takes room from the list
    wrangler.click(table, Job="still60")
    wrangler.click(table, CTRL, Job="still58")
    on_screen, selected = table.keys_on_screen(), table.selected_keys()
    assert (selected, jobs[0].id in on_screen) == ([jobs[48].id, jobs[50].id], False)
    for number in range(3):
        shared.submit(["true"], name=f"still0{number}", **NOWHERE)
    wrangler.until(lambda: len(table.keys) == 63)
    assert (table.keys_on_screen(), table.selected_keys()) == (on_screen, selected)

    table.sortByColumn(
        [c.title for c in table.columns].index("Priority"), Qt.SortOrder.DescendingOrder
    )
    QTest.mouseMove(wrangler.window.tabs)  # rows do not trade places under the pointer
    jobs[50].edit(priority=99)
    wrangler.until(lambda: table.keys[0] == jobs[50].id)
    assert (table.selected_keys(), table.verticalScrollBar().value()) == (selected[::-1], 0)


def test_jobs_are_grouped_and_narrowed_to_mine(shared, wrangler):
    for name, show, user in (("g1", "dune", "fx"), ("g2", "alien", None), ("g3", "dune", None)):
        shared.submit(["true"], name=f"grouped-{name}", show=show, user=user, **NOWHERE)
    page = wrangler.window.jobs
    page.search.setText("grouped")
    page.grouping.setCurrentText("By show")

    def listed():
        return [text.removeprefix("grouped-").split()[0] for text in column(page.table, "Job")]

    wrangler.until(lambda: listed() == ["alien", "g2", "dune", "g1", "g3"])
    wrangler.click(page.table, Job="alien (1 job, 0 cores, 0 GPUs)")
    page.mine.click()
    assert listed() == ["alien", "dune", "g3"]
    page.search.setText("no such job")
    wrangler.until(lambda: not page.table.keys)
    assert "Clear the search" in page.table.advice()


def test_a_waiting_job_says_why(shared, wrangler):
    shared.submit(["true"], name="greedy", cores=999)
    wrangler.window.jobs.search.setText("greedy")
    wrangler.until(lambda: column(wrangler.jobs, "Job") == ["greedy"])
    [why] = wrangler.until(lambda: [*filter(None, column(wrangler.jobs, "Why it waits or failed"))])
    assert why.startswith("Never fits: it needs 999 cores")


@pytest.mark.parametrize("spoilt", [False, True])
def test_the_layout_is_remembered(shared, open_window, tmp_path, spoilt):
    window = open_window(shared).window
    window.set_theme("Light")
    window.jobs.table.setColumnWidth(0, 333)
    window.jobs.table.sortByColumn(2, Qt.SortOrder.DescendingOrder)
    window.jobs.grouping.setCurrentText("By user")
    window.jobs.panel.tabs.setCurrentWidget(window.jobs.panel.layers)
    window.close()
    if spoilt:
        lines = (tmp_path / "gui.ini").read_text().splitlines()
        spoiled = (line.partition("=")[0] + "=99,x" * ("=" in line) for line in lines)
        (tmp_path / "gui.ini").write_text("\n".join(spoiled))
    window = open_window(shared).window
    header = window.jobs.table.horizontalHeader()
    kept = [
        theme.name == "Light",
        header.sectionSize(0) == 333,
        header.sortIndicatorSection() == 2,
        window.jobs.grouping.currentText() == "By user",
        window.jobs.panel.tabs.currentWidget() is window.jobs.panel.layers,
    ]
    assert kept == [not spoilt] * 5


def test_no_key_acts_on_a_row_that_was_not_chosen_or_is_not_the_one_shown(shared, wrangler):
    alpha, bravo = (
        shared.submit(["true"], name=n, frames="1-6", **NOWHERE) for n in ("alpha", "bravo")
    )
    search, table = wrangler.window.jobs.search, wrangler.jobs
    wrangler.click(table, Job="alpha")
    for _ in range(2):
        wrangler.click(table, CTRL, Job="bravo")
    assert (table.selected_keys(), wrangler.job.id) == ([alpha.id], alpha.id)
    for job, selected in ((alpha, [alpha.id]), (bravo, [])):
        search.setText(job.name)
        wrangler.until(lambda job=job: table.keys == [job.id])
        assert table.selected_keys() == selected

    frames = wrangler.panel.frames
    wrangler.press(frames.table, "Ctrl+F")
    assert frames.search.hasFocus()
    frames.search.setText("1-2")
    wrangler.until(lambda: frames.table.keys == [0, 1] and frames.table.selected_keys())
    wrangler.window.context.job_wanted.emit(alpha.id, ("main", 6))
    assert (wrangler.job.chosen, frames.table.selected_keys()) == (5, [])


def test_rows_do_not_trade_places_under_the_pointer(shared, wrangler):
    jobs = [shared.submit(["true"], name=f"held{n}", **NOWHERE) for n in range(3)]
    wrangler.window.jobs.search.setText("held")
    (table := wrangler.jobs).sortByColumn(10, Qt.SortOrder.DescendingOrder)
    wrangler.until(lambda: len(table.keys) == 3)
    table.viewport().setAttribute(Qt.WidgetAttribute.WA_UnderMouse, True)
    jobs[2].edit(priority=99)
    shared.submit(["true"], name="held3", **NOWHERE)
    wrangler.until(lambda: len(table.keys) == 4)
    assert column(table, "Job") == ["held0", "held1", "held2", "held3"]
    table.viewport().setAttribute(Qt.WidgetAttribute.WA_UnderMouse, False)
    wrangler.until(lambda: column(table, "Job")[0] == "held2")
