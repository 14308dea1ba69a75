"""Hosts, cards and the farm's settings, through the window."""

from datetime import timedelta

from PySide6.QtTest import QTest

from cuegui_py.live import cards
from tests.cuegui_py.wrangler import LEFT, PLAIN, column
from tests.support import nvml
from tests.support.studio import gated
from tests.support.waiting import number_in


def click_card(me, uuid):
    me.window.show_page(page := me.window.gpus)
    centre = me.until(lambda: page.map.rect_of(uuid)).center()
    me.click_at(page.map, centre.x(), centre.y())


def test_cards_in_trouble_stand_out_and_are_locked_and_cleared(
    studio, make_driver, open_window, monkeypatch
):
    monkeypatch.setattr(cards, "_IDLE_AFTER", timedelta(0))
    driver = make_driver(4)
    studio.add_agent(driver=driver)
    me, uuids = open_window(studio), [card.uuid for card in driver.cards]
    page = me.window.gpus
    click_card(me, uuids[3])
    me.press(page.map, "L")
    me.hears("Locked GPU 3 of a.")
    assert [gpu.state for gpu in studio.farm.gpus()] == ["ok", "ok", "ok", "locked"]

    job = studio.submit(gated(), name="astray", gpus=1, frames=7)
    driver.cards[1].compute = {number_in(studio.folder / "pid.7"): 500}
    driver.cards[1].utilization, driver.cards[2].failures = 80, {"any": nvml.GPU_LOST}
    driver.apply()
    troubles = ["idle", "wrong frame", "quarantined", "locked"]
    me.until(lambda: [me.live.cards.state(uuid) for uuid in uuids] == troubles)
    me.until(
        lambda: page.summary.text() == "4 cards, 1 quarantined, 1 wrong frame, 1 idle, 1 locked"
    )
    me.until(lambda: [each.state for each in me.window.alerts.all] == troubles[2::-1])

    click_card(me, uuids[0])
    me.row(page.panel.tenants, Frame="astray 7", Booked="100%")
    click_card(me, uuids[2])
    me.press(page.map, "Q")
    me.agree()
    me.hears("Cleared GPU 2 of a.")
    click_card(me, uuids[1])
    assert "by frame 7 of astray" in page.panel.trouble.text()
    assert studio.farm.gpu(uuids[1]).readings()[-1].utilization == 80
    me.until(lambda: 80 in page.panel.load._series["%"][0].getData()[1])
    page.panel.lists.setCurrentWidget(page.panel.frames)
    me.click(page.panel.frames, Job="astray", State="running")
    me.until(lambda: me.job.chosen is not None)
    assert (me.jobs.isVisible(), me.job.id, me.job.frames[me.job.chosen].number) == (
        True,
        job.id,
        7,
    )


def test_a_host_is_tagged_and_drained_and_its_removal_is_refused_in_words(
    shared, wrangler, tmp_path
):
    job = shared.submit(gated(), name="resident", cwd=tmp_path, cores=2)
    wrangler.press(wrangler.jobs, "Ctrl+4")
    page = wrangler.window.hosts
    wrangler.click(page.table, Host="a", **{"Cores booked": "2 / 16"})
    wrangler.row(page.frames, Job="resident", State="running")
    wrangler.press(page.table, "F2")
    wrangler.agree(tags="fast, quiet")
    wrangler.press(page.table, "D")
    wrangler.row(page.table, State="draining", Tags="fast, quiet")
    wrangler.press(page.table, "Del")
    wrangler.agree()
    wrangler.until(wrangler.window.refusal.isVisible)
    assert "a is connected, and would join again" in wrangler.window.refusal.label.text()
    wrangler.press(page.table, "Shift+D")
    assert "1 running frame is lost" in wrangler.dialog().message.text()
    wrangler.agree()
    wrangler.row(page.frames, Job="resident", State="recalled")
    job.kill()
    wrangler.press(page.table, "U")
    wrangler.row(page.table, State="up")


def test_shows_limits_pools_and_services_are_made_changed_and_deleted(shared, wrangler):
    wrangler.window.show_page(page := wrangler.window.farm)
    farm = shared.farm
    for title, read, made, changed, field, value in (
        ("Shows", farm.shows, {"gpus": "6"}, {"max_gpus": "9"}, "max_gpus", 9),
        ("Limits", farm.limits, {"seats": "3"}, {"per": "host"}, "per", "host"),
        ("Pools", farm.pools, {}, {"slices": "3"}, "slices", 3),
        ("Services", farm.services, {"cores": "4"}, {"memory": "2G"}, "memory_mib", 2048),
    ):
        page.parts.setCurrentWidget(view := page.settings[title])
        QTest.mouseClick(view.new, LEFT, PLAIN)
        wrangler.agree(name="new", **made)
        QTest.mouseClick(view.new, LEFT, PLAIN)
        wrangler.type_in((again := wrangler.dialog()).fields, name="new")
        again.go.click()
        wrangler.until(lambda again=again: "There already is" in again.message.text())
        again.reject()
        wrangler.click(view.table, Name="new")
        wrangler.press(view.table, "F2")
        wrangler.agree(**changed)
        [info] = [each for each in read() if each.name == "new"]
        assert getattr(info, field) == value
        assert all(getattr(info, key) == float(text) for key, text in made.items())
        wrangler.press(view.table, "Del")
        wrangler.agree()
        wrangler.until(lambda view=view: "new" not in column(view.table, "Name"))
    wrangler.until(lambda: len(page.use._series["cores booked"][0].getData()[0]))


def test_a_job_is_given_a_target_whose_trouble_is_an_alert(studio, open_window):
    studio.farm.target("off").set(url="http://127.0.0.1:1/")
    me, job = open_window(studio), studio.submit("true")
    me.open_job(job)
    me.press(me.jobs, "F2")
    me.agree(notify="off")
    me.until(lambda: job.info().notify == ("off",))
    job.kill()
    me.until(lambda: studio.farm.target("off").info().trouble)
    me.alert("target off", "failed", "Messages fail")
