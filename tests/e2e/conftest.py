import pytest

from tests.support.blender import EACH_BLENDER, Blender
from tests.support.postgres import Postgres


@pytest.fixture
def postgres():
    with Postgres() as started:
        yield started


@pytest.fixture(scope="module", params=EACH_BLENDER)
def blender(request):
    return Blender(request.param)


@pytest.fixture(scope="module")
def scenes(blender, request, tmp_path_factory):
    """The paths of the scenes that the test's module has in SCENES."""
    return blender.save(tmp_path_factory.mktemp("scenes"), **request.module.SCENES)
