import pytest

from tests.support.lender import lending_studio


@pytest.mark.e2e
def test_a_host_on_its_way_is_no_alert_and_one_that_cannot_be_stopped_is(tmp_path, open_window):
    (tmp_path / "before-start").write_text("until [ -e fail ]; do sleep 0.05; done; exit 1")
    (tmp_path / "before-stop").write_text("exit 1")
    with lending_studio(tmp_path, max_hosts=1) as studio:
        me = open_window(studio)
        me.window.show_page(page := me.window.hosts)
        studio.submit("true")
        me.row(page.table, Host="cloud-1", State="starting")
        me.window.alerts._review()
        assert [each for each in me.window.alerts.all if each.kind == "host"] == []
        (tmp_path / "fail").touch()
        me.row(page.table, Host="cloud-1", State="stopping")
        [alert] = me.until(lambda: [x for x in me.window.alerts.all if x.kind == "host"])
        assert "may still be running" in alert.text
