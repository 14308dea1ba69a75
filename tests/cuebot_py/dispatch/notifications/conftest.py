import pytest

from tests.support.receivers import Mail, Web


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture
def mail():
    with Mail() as server:
        yield server
