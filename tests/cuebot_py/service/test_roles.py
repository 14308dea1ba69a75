"""The service checks roles itself, with no transport's guard in front of it."""

import contextvars
import inspect
from datetime import UTC, datetime

import pytest

from cuebot_py.service.access import CALLER, Caller
from cuebot_py.service.agents import Agents
from cuebot_py.service.commands import Commands
from cuebot_py.service.farm_feed import FarmFeed
from cuebot_py.service.queries import Queries
from cuebot_py.service.sessions import Sessions
from cuebot_py.service.watches import Watches
from cuefarm.errors import Forbidden
from cuefarm.model.records.settings import TokenInfo

METHODS = [
    method
    for part in (Commands, Queries, Watches, FarmFeed, Agents)
    for name, method in inspect.getmembers(part, inspect.isfunction)
    if not name.startswith("_") and method is not Watches.new_farm_feed
]
METHODS += [Sessions.create_sign_in_link, Sessions.begin]
NAMED_OTHERWISE = {
    Queries.version: "Ping",
    Queries.page_of_jobs: "ListJobs",
    Queries.page_of_frames: "ListFrames",
    Queries.latest_forecast: "ListForecasts",
    Queries.get_thumbnail: "ListThumbnails",
    Sessions.begin: "CreateSignInLink",
    Watches.changed_jobs: "Watch",
    FarmFeed.messages: "Watch",
}


def call_as(role, method):
    CALLER.set(Caller("digest", TokenInfo("token", role, None, None, datetime.now(UTC)), ""))
    method()  # with no arguments, since the role comes before anything else


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.__qualname__)
def test_each_method_first_checks_the_rule_of_its_own_call(method):
    call = NAMED_OTHERWISE.get(method) or method.__name__.title().replace("_", "")
    with pytest.raises(Forbidden, match=rf"\({call}\)\. That takes the role \w+"):
        contextvars.Context().run(call_as, "unknown", method)


def test_a_transport_that_names_no_caller_gets_nothing():
    with pytest.raises(LookupError, match="caller"):
        contextvars.Context().run(Queries.version)
