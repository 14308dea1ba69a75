"""The manual's links."""

import re

from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *ROOT.glob("docs/*.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    links = [(page, x) for page in PAGES for x in re.findall(r"\]\((?!https:)(.+?)\)", prose(page))]
    broken = []
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    assert len(links) > 100
    assert broken == []


def test_the_readme_lists_every_page_once():
    tables = (ROOT / "README.md").read_text().partition("## Manual")[2]
    listed = re.findall(r"\(docs/(.+?)\)", tables)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))
