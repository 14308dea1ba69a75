"""The Tonight and Forecast pages, worked with the mouse and the keyboard."""

import shlex

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

import cuefarm
from cuegui_py.verbs.advice import Command, commands_in
from tests.cuegui_py.wrangler import LEFT, rows

pytestmark = pytest.mark.filterwarnings("ignore::cuefarm.NoFrameWarning")


def shot(studio, name, frames, **fields):
    job = cuefarm.Job(name, shot="sh010", cwd=studio.folder, **fields)
    job.add_layer("main", "sleep 0.2", frames=frames, cores=8)
    return studio.farm.submit(job)


def test_a_failure_is_acknowledged_handed_over_and_retried(shared, open_window, tmp_path):
    command = "test -e mended || { echo 'Error: cannot open <b>wood</b>.tx'; exit 1; }"
    job = shared.submit(command, name="broken", cwd=tmp_path, retries=0)
    me = open_window(shared)
    window = me.window
    me.until(lambda: window.badge.text() == "! 1 alert")
    assert window.windowTitle().startswith("(1) ")
    QTest.mouseClick(window.badge, LEFT)
    assert window.tonight.isVisible()
    me.push(me.alert("broken", "failed", "cannot open <b>wood</b>.tx"), "Acknowledge")
    assert (window.badge.isVisible(), window.tonight.summary.text()) == (False, "Nothing new")
    QTest.mouseClick(window.tonight.copy, LEFT)
    assert (
        "Failing:\n- broken (acknowledged): 1 of 1 frame dead." in QApplication.clipboard().text()
    )

    window.close()
    window = (me := open_window(shared)).window
    me.until(lambda: window.alerts.all)
    assert window.alerts.open == []
    window.tonight.acknowledged.setChecked(True)
    (tmp_path / "mended").touch()
    me.push(me.alert("broken", "failed"), "Retry dead")
    me.hears("Retrying 1 frame of broken.")
    me.until(lambda: not window.alerts.all)
    assert job.wait(60).state == "succeeded"


def test_a_late_job_is_saved_after_a_what_if_and_a_stuck_one_is_mended(studio, open_window):
    studio.add_agent()
    shot(studio, "v1", "1-6").wait(60)
    ahead = shot(studio, "ahead", "1-3000", priority=70)
    late = shot(studio, "v2", "1-300", due="+4m")
    stuck = studio.submit("true", name="huge", memory="500G")
    studio.farm.forecast()
    me = open_window(studio)

    me.push(me.alert("huge", "stuck", "Never fits"), "Mend…")
    form = me.dialog()
    said = " ".join(label.text() for label in form.findChildren(QLabel))
    assert "of huge" in said
    assert "Never fits" in said
    me.agree(memory="1G")
    me.until(lambda: stuck.layers()[0].memory_mib == 1024)

    me.push(me.alert("v2", "late", "--priority 71 would save it"), "What if…")
    page = me.window.forecast
    me.until(lambda: any(row["What if"].endswith("saved") for row in rows(page.table)))
    assert (page.isVisible(), late.info().priority) == (True, 50)
    QTest.mouseClick(me.until(lambda: page.apply.isEnabled() and page.apply), LEFT)
    me.until(lambda: late.info().priority == 71)

    QTest.keyClicks(page.hosts, "many")
    QTest.keyClick(page.hosts, Qt.Key.Key_Return)
    assert "'many' is not a whole number" in me.window.refusal.label.text()
    me.window.show_page(me.window.tonight)
    ahead.kill()
    me.until(lambda: me.live.jobs[ahead.id].finished)
    me.window.show_page(page)
    assert [row["Job"] for row in rows(page.table) if row["Job"] != "huge"] == ["v2"]


def test_a_second_click_does_not_meet_the_next_alert(shared, open_window):
    for name in "one", "two":
        shared.submit("false", name=name, retries=0).wait(60)
    me = open_window(shared)
    both = [me.alert(name, "failed") for name in ("one", "two")]
    me.until(lambda: both[0].y() != both[1].y())
    for each in both:
        me.until(lambda row=each: not row.buttons["Acknowledge"].visibleRegion().isEmpty())
    upper, lower = sorted(both, key=lambda row: row.y())
    button, window = upper.buttons["Acknowledge"], me.window.windowHandle()
    point, place = button.mapTo(me.window, button.rect().center()), lower.y()
    for _ in range(2):
        for nudge in 2, 1, 0:
            QTest.mouseMove(window, point + QPoint(nudge, 0))
        QTest.mouseClick(window, LEFT, pos=point)
        for _ in range(5):  # since each level of layouts asks the next by an event
            QApplication.sendPostedEvents()
        assert lower.y() == place
    assert [alert.subject for alert in me.window.alerts.open] == [lower.subject.text()]
    me.until(lambda: lower.y() < place)
    assert not any(button.hasFocus() for button in lower.buttons.values())


def test_a_host_that_is_slow_beside_the_others_is_drained(studio, open_window):
    for name, seconds in ("a", "0.05"), ("b", "1.5"):
        studio.add_agent(name, "--pass-env", "PAUSE", env={"PAUSE": seconds})
    studio.submit("sleep $PAUSE", frames="1-32").wait(60)
    me = open_window(studio)
    me.push(me.alert("b", "slow", "times as long"), "Drain")
    if me.dialogs():
        me.agree()
    me.until(lambda: studio.farm.host("b").info().locked)
    me.window.show_page(me.window.hosts)
    me.row(me.window.hosts.table, Host="a", Failures="0%")
    assert [each.speed > 1 for each in studio.farm.host_health()] == [True, False]


def test_the_commands_in_the_farms_advice_are_read():
    advice = (
        "`cuefarm edit 1a --layer 'my layer' --gpu-share auto --rush` and `cuefarm limit set nuke "
        "--seats 6` would save it. `cuefarm edit 1a --due TIME`, or `cuefarm why 1a`."
    )
    assert commands_in(advice) == [
        Command("edit", "1a", {"layer": "my layer", "gpu_share": "auto", "rush": "yes"}),
        Command("limit set", "nuke", {"seats": "6"}),
    ]


@pytest.mark.parametrize("name", ["--rush", "TIME", "it's", "a` `cuefarm edit 2b --priority 1` `"])
def test_a_name_in_the_farms_advice_stays_a_name(name):
    advice = f"Take none: `cuefarm edit 1a --layer {shlex.quote(name)} --gpus 0`."
    assert commands_in(advice) == [Command("edit", "1a", {"layer": name, "gpus": "0"})]
