import pytest
from hypothesis import HealthCheck, settings

from tests.support.nvml import FakeDriver, compile_library
from tests.support.studio import Studio

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def make_driver(nvml_library, tmp_path):
    return lambda count, name="fake": FakeDriver(nvml_library, tmp_path / f"{name}.nvml", count)


@pytest.fixture
def studio(tmp_path):
    """A server with no agent yet."""
    with Studio(tmp_path) as started:
        yield started


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A farm with the host `a`, for the tests of one module that leave it as they found it."""
    with Studio(tmp_path_factory.mktemp("shared")) as started:
        env = {"CUEFARM_TOKEN": started.token, "PRIVATE": "1", "OCIO_A": "1", "LC_ALL": "C"}
        options = ["--log-limit", "1M", "--pass-env", "OCIO_*,CUEFARM_*"]
        started.add_agent("a", *options, env=env)
        yield started
