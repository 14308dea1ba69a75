import pytest


@pytest.fixture
def api(site):
    with site.api() as client:
        yield client
