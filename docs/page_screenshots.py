"""Takes pictures of the web page on the demo's farm, for `screenshots.py`."""

import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright

from cuefarm import Farm

_SETTLE_MS = 5000
_IN_README = "job"


def take_page_screenshots(farm: Farm, folder: Path, everything: bool) -> None:
    def job_with(word: str) -> str:
        jobs = (job for job in farm.jobs() if word in job.name)
        return f"#/jobs/{max(jobs, key=lambda job: job.frames['dead']).id}"

    places = {
        "jobs": "#/jobs",
        "job": job_with("trailer"),
        "failing-job": job_with("lighting"),
        "farm": "#/farm",
    }
    looks = [(width, theme) for width in (1280, 390) for theme in ("dark", "light")]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for width, theme in looks if everything else looks[:1]:
            page = browser.new_page(
                viewport={"width": width, "height": 1100}, has_touch=width < 500
            )
            page.emulate_media(color_scheme="dark" if theme == "dark" else "light")
            page.goto(link := farm.web())
            page.get_by_role("button", name="Sign out").wait_for()
            for name in places if everything else [_IN_README]:
                page.goto(link.partition("#")[0] + places[name])
                page.wait_for_timeout(_SETTLE_MS)
                suffix = f"-{width}-{theme}" if everything else ""
                page.screenshot(path=folder / f"web-{name}{suffix}.png", full_page=everything)
            page.close()
