import pytest

from tests.support.web import WebStudio


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A farm with a page, and the host `a`, which has two cards."""
    with WebStudio(tmp_path_factory.mktemp("site")) as started:
        started.add_agent("a", "--gpus", "RTX:24G*2")
        yield started


@pytest.fixture
def api(site):
    with site.api() as client:
        yield client
