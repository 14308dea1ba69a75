import pytest

from tests.support.postgres import Postgres


@pytest.fixture
def postgres():
    with Postgres() as started:
        yield started
