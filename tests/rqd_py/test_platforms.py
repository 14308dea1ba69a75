"""The line between the agent and the systems. `tests/windows` runs the other side of it."""

import re

from tests.support.paths import ROOT
from tests.support.studio import run_cli


def test_only_one_file_asks_which_system_it_is_on():
    asks = re.compile(r"sys\.platform|os\.name\b|platform\.system|machine\.NAME [=!]=")
    found = [path for path in (ROOT / "rqd_py").rglob("*.py") if asks.search(path.read_text())]
    assert found == [ROOT / "rqd_py/keeper/platforms/__init__.py"]


def test_on_linux_the_service_is_systemds():
    assert "cuefarm-agent.service" in run_cli("agent", "--remove-service", status=2).stderr
