"""The web page, in Chromium, against a real farm."""

import getpass
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

import cuefarm
from tests.support.needs import need_program
from tests.support.pictures import landscape, write_picture
from tests.support.studio import gated
from tests.support.waiting import until

pytestmark = pytest.mark.e2e

SCREENS = {
    "desktop": {"viewport": {"width": 1366, "height": 768}, "color_scheme": "light"},
    "phone": {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark", "has_touch": True},
}
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def screen():
    return "desktop"


@pytest.fixture
def page(chromium, site, screen):
    """It must raise no error, break no policy, call no other host and never scroll sideways."""
    faults = []
    with chromium.new_context(**SCREENS[screen]) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda x: "Security Policy" in x.text and faults.append(x.text))
        page.on("request", lambda x: x.url.startswith(site.page) or faults.append(x.url))
        yield page
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert faults == []


on_both_screens = pytest.mark.parametrize("screen", SCREENS)


def sign_in(page, site, token, place=""):
    page.goto(site.page + place)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def rows(page):
    return page.locator(".jobs li")


@on_both_screens
def test_an_artist_follows_a_job_from_the_list_to_its_log_and_its_end(page, site, screen):
    (folder := site.folder / screen).mkdir()
    site.submit(":", name="not hers", gpus=8)
    sign_in(page, site, f'token = "{site.token_for(screen, "artist")}"')
    expect(page.get_by_role("heading", name="My jobs")).to_be_visible()
    expect(page.get_by_text("There are no jobs here yet.")).to_be_visible()
    site.submit(":", name="too big", gpus=8, user=screen)
    expect(rows(page)).to_contain_text([re.compile("too big.*Never fits: .*GPU")])

    page.get_by_role("link", name="All jobs").click()
    name = f"{screen}_{'long_' * 20}"
    site.submit(f"echo began; {gated('echo ended {frame}')}", name=name, frames="1-3", cwd=folder)
    page.get_by_role("link", name=name).click()
    expect(page.get_by_label("Log")).to_contain_text("began")
    expect(button(page, "Kill")).to_have_count(0)  # since it is another's
    (folder / "open").touch()
    expect(page.get_by_label("Log")).to_contain_text("ended 1")
    expect(page.get_by_text("3 of 3 frames done")).to_be_visible()
    page.get_by_label("Frame 3: done").click()
    page.reload()
    expect(page.get_by_label("Log")).to_contain_text("ended 3")


@on_both_screens
def test_a_job_is_paused_resumed_raised_killed_and_retried(page, site):
    job = site.submit(":", frames="1-4", gpus=8)
    page.goto(site.farm.web(job))
    button(page, "Pause").click()
    until(lambda: job.info().state == "paused")
    assert "sign-in" not in page.url
    page.get_by_label("Priority").fill("90")
    job.comment("This redraws the page while a number is being typed.")
    expect(page.get_by_text("This redraws")).to_be_visible()
    button(page, "Set").click()
    until(lambda: job.info().priority == 90)
    button(page, "Resume").click()
    button(page, "Kill").click()
    page.keyboard.press("Enter")  # which cancels
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert job.info().state == "queued"
    button(page, "Kill").click()
    button(page.get_by_role("dialog"), "Kill").click()
    expect(page.get_by_label("Frame 4: dead")).to_be_visible()
    button(page, "Retry 4 dead frames").click()
    until(lambda: job.info().frames["waiting"] == 4)
    expect(page.get_by_label("Frame 4: waiting")).to_be_visible()


def test_a_viewer_has_no_buttons_and_a_refusal_is_shown(page, site):
    job = site.submit(":", gpus=8, user="capped")
    sign_in(page, site, site.token_for("producer", "viewer"), f"#/jobs/{job.id}")
    expect(page.get_by_label("Frame 1: waiting")).to_be_visible()
    expect(page.get_by_role("button")).to_have_text(["Sign out"])
    button(page, "Sign out").click()
    site.cli("settings", "--artist-priority", "60")
    sign_in(page, site, site.token_for("capped", "artist"), f"#/jobs/{job.id}")
    page.get_by_label("Priority").fill("99")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("a priority of up to 60")
    site.farm.revoke_token("capped")
    expect(page.get_by_text("which was revoked")).to_be_visible()
    expect(page.get_by_label("Frame 1: waiting")).to_have_count(0)


def test_a_session_that_has_gone_leads_to_signing_in(page, site):
    def click_with_no_cookie(locator):
        element = locator.element_handle()
        page.context.clear_cookies()  # as the browser does after 30 days
        element.evaluate("it => it.click()")  # even if the page has noticed, and taken it away

    page.goto(site.farm.web(site.submit(":", gpus=8)))
    expect(page.get_by_label("Frame 1: waiting")).to_be_visible()
    click_with_no_cookie(button(page, "Sign out"))
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    expect(page.get_by_text("still signed in")).to_have_count(0)

    page.goto(site.farm.web())
    expect(rows(page).first).to_be_visible()
    click_with_no_cookie(page.get_by_role("link", name="Farm"))
    expect(page.get_by_text("The session has ended.")).to_be_visible()


@on_both_screens
def test_names_comments_and_logs_stay_text(page, site):
    draft = cuefarm.Job(MARKUP, show=MARKUP, user=getpass.getuser(), cwd=site.folder)
    draft.add_layer(f"{MARKUP}?#%", f"echo 'error: {MARKUP}'; exit 3", retries=0)
    (job := site.farm.submit(draft)).wait(60)
    job.comment(f"Said {MARKUP}")
    page.goto(site.farm.web())
    expect(rows(page).first).to_contain_text(f"error: {MARKUP}")
    rows(page).first.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_label("Log")).to_contain_text(MARKUP)
    expect(page.get_by_text(f"Said {MARKUP}")).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Whole log").click()
    expect(opened.value.locator("body")).to_contain_text(MARKUP)


@on_both_screens
def test_thumbnails_and_the_contact_sheet_with_a_bad_frame(page, site):
    for frame in range(1, 61):
        write_picture(site.folder / f"p.{frame}.exr", landscape(frame / 4) * (frame != 32))
    layer = {"frames": "1-60", "chunk": 30, "outputs": "p.{frame}.exr", "check_pictures": "warn"}
    (job := site.submit(": {frames}", **layer)).wait(60)
    page.goto(site.farm.web())
    expect(rows(page).first).to_contain_text("1 bad picture")
    expect(rows(page).first.locator("img")).to_have_js_property("naturalWidth", 96)
    page.goto(f"{site.page}#/jobs/{job.id}")
    (bad := page.get_by_role("link", name="32 · black")).click()
    expect(bad.locator("img")).to_have_js_property("naturalWidth", 96)
    expect(page.get_by_role("heading", name="Frame 31-60: done")).to_be_in_viewport()
    expect(page.get_by_label("Frames 31 to 60: done")).to_have_attribute("aria-current", "true")


@on_both_screens
def test_the_farm_at_a_glance(page, site, screen):
    site.submit(":", show=f"ran on {screen}", gpus=1).wait(60)
    site.submit(":", show=f"waits on {screen}", frames="1-12", gpus=8)
    page.goto(site.farm.web())
    page.get_by_role("link", name="Farm").click()
    expect(page.get_by_role("row", name="RTX").get_by_role("cell")).to_have_text(["RTX", *"020"])
    waiting = page.get_by_role("row", name=f"waits on {screen}").get_by_role("cell")
    expect(waiting).to_have_text([f"waits on {screen}", "1", "0", "12", "0", "0"])
    page.get_by_role("link", name=f"ran on {screen}").click()
    expect(rows(page)).to_have_count(1)


def test_a_frame_among_100000_is_reached_by_keyboard(page, site):
    job = site.submit(": {frame}", name="enormous", frames="1-100000", gpus=8)
    job.kill(frames=99_799)
    page.goto(site.farm.web())
    expect(rows(page).first).to_be_visible()
    page.keyboard.type("/ENORM")
    expect(rows(page)).to_have_count(1)

    def tab_to(label):
        expect(target := page.get_by_role("link", name=label, exact=True)).to_be_visible()
        for _ in range(20):
            if not target.evaluate("link => link === document.activeElement"):
                page.keyboard.press("Tab")

    tab_to("enormous")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Frame 99799: dead")).to_be_visible()
    tab_to("Frames 99601 to 99800: dead")
    for key in ("Home", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    tab_to("Frame 201: waiting")
    for key in ("End", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Frame 399: waiting")).to_be_in_viewport()
    assert page.locator("*").count() < 1000


def test_it_says_when_the_farm_is_lost_and_recovers_by_itself(page, site):
    job = site.submit(":", gpus=8)
    page.goto(site.farm.web(job))
    expect(button(page, "Pause")).to_be_visible()
    lost = page.get_by_text("Lost the farm")
    site.server.kill()
    expect(lost).to_be_visible()
    site.server.start()
    expect(lost).to_have_count(0)
    job.pause()
    expect(button(page, "Resume")).to_be_visible()
    site.server.signal(signal.SIGSTOP)  # as when a network drops everything
    expect(lost).to_be_visible()
    site.server.signal(signal.SIGCONT)
    job.resume()
    expect(button(page, "Pause")).to_be_visible()
    expect(lost).to_have_count(0)


def test_5000_jobs_are_paged_and_searched(page, site):
    def submit(number):
        (job := cuefarm.Job(f"sh{number:04}", user="crowd", paused=True)).add_layer("main", ":")
        site.farm.submit(job)

    with ThreadPoolExecutor(16) as threads:
        list(threads.map(submit, range(5000)))
    page.goto(site.farm.web())
    page.goto(f"{site.page}#/jobs?user=crowd")
    expect(rows(page)).to_have_count(25)
    newest = rows(page).first.get_by_role("link").inner_text()
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("link", name="Newest")).to_be_visible()
    expect(page.get_by_role("link", name=newest)).to_have_count(0)
    page.get_by_label("Search the jobs").fill("sh0007")
    expect(rows(page)).to_contain_text(["sh0007"])
    expect(rows(page)).to_have_count(1)
