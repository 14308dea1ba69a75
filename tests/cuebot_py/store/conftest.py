import pytest

from cuebot_py.store.writer import Writer
from tests.support.rig import Rig


@pytest.fixture
def rig(database):
    """The engine, saving to a real database."""
    (writer := Writer(database, "test")).lead()
    return Rig(writer)
