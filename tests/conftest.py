import itertools
import subprocess

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings

from cuebot_py.store import opening
from cuebot_py.store.database import open_database
from cuebot_py.store.embedded import EmbeddedPostgres
from cuebot_py.store.schema import migrate
from tests.support.nvml import FakeDriver, compile_library
from tests.support.rig import Rig
from tests.support.studio import Studio
from tests.support.web import WebStudio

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


@pytest.fixture(scope="session")
def with_database(tmp_path_factory):
    """Gives a studio's folder a copy of an empty database, which is quicker than making one."""
    empty = tmp_path_factory.mktemp("empty")
    with opening.opened(empty, None, create=True) as (database, _):
        migrate(database)

    def copy_into(folder):
        (data := folder / "server").mkdir()
        subprocess.run(["cp", "--archive", empty / "postgres", data], check=True)
        return folder

    return copy_into


@pytest.fixture
def studio(tmp_path, with_database):
    """A server with no agent yet."""
    with Studio(with_database(tmp_path)) as started:
        yield started


@pytest.fixture(scope="module")
def shared(tmp_path_factory, with_database):
    """A farm with the host `a`, for the tests of one module that leave it as they found it."""
    with Studio(with_database(tmp_path_factory.mktemp("shared"))) as started:
        env = {"CUEFARM_TOKEN": started.token, "PRIVATE": "1", "OCIO_A": "1", "LC_ALL": "C"}
        options = ["--log-limit", "1M", "--pass-env", "OCIO_*,CUEFARM_*"]
        started.add_agent("a", *options, env=env)
        yield started


@pytest.fixture(scope="module")
def site(tmp_path_factory, with_database):
    """A farm with a page, and the host `a`, which has two cards."""
    with WebStudio(with_database(tmp_path_factory.mktemp("site"))) as started:
        started.add_agent("a", "--gpus", "RTX:24G*2")
        yield started


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture(scope="session")
def make_database(tmp_path_factory):
    postgres = EmbeddedPostgres(tmp_path_factory.mktemp("store") / "postgres")
    numbers = itertools.count()
    opened = [open_database(postgres.url)]

    def make():
        for earlier in opened[1:]:  # or their idle connections would use up the server's
            earlier.dispose()
        name = f"test_{next(numbers)}"
        with opened[0].connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.execute(sa.text(f"CREATE DATABASE {name}"))
        opened.append(open_database(postgres.url.set(database=name)))
        return opened[-1]

    try:
        postgres.ensure_running()
        yield make
    finally:
        for database in opened:
            database.dispose()
        postgres.stop()


@pytest.fixture
def database(make_database):
    migrate(made := make_database())
    return made
