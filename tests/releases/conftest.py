import os

import pytest

from tests.support.needs import need_commit
from tests.support.releases import RELEASES, TODAY, install_release


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    need_commit(request.param)
    folder = tmp_path_factory.getbasetemp()
    # Each of xdist's workers has a folder within the run's, and one install will do for them all.
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    return install_release(request.param, shared)


@pytest.fixture(scope="module", params=["older client", "newer client"])
def sides(request, release):
    """The version of the clients and the agents, and that of the server."""
    return (release, TODAY) if request.param == "older client" else (TODAY, release)
