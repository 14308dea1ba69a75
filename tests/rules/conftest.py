import pytest

from tests.support.rig import Rig


@pytest.fixture
def rig():
    return Rig()
