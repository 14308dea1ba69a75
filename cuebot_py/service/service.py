"""Puts the service together, as the one object that a transport is handed."""

import sqlalchemy as sa

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.house_rules.policy import Policy
from cuebot_py.monitoring.forecaster import Forecaster
from cuebot_py.service.agents import Agents
from cuebot_py.service.authentication import Authenticator
from cuebot_py.service.commands import Commands
from cuebot_py.service.queries import Queries
from cuebot_py.service.reader import Reader
from cuebot_py.service.sessions import Sessions
from cuebot_py.service.targets import Targets
from cuebot_py.service.watches import Watches
from cuefarm.model.route import Route


class Service:
    """All that can be asked of the farm, on plain values.

    A transport sets `CALLER` and then calls a method of one of the parts, which checks the role
    and the arguments itself. Whatever is refused is raised as an `Error`.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        database: sa.Engine,
        authenticator: Authenticator,
        route: Route,
        policy: Policy | None = None,
    ) -> None:
        reader = Reader(dispatcher, database)
        self.dispatcher = dispatcher
        """For looking at the farm's live state. Changes go through `commands`."""
        self.commands = Commands(dispatcher, reader, policy)
        self.targets = Targets(dispatcher, reader)
        self.forecaster = Forecaster(dispatcher, database.url)
        self.queries = Queries(dispatcher, reader, route, self.forecaster)
        self.watches = Watches(dispatcher, reader)
        self.sessions = Sessions(dispatcher, database, authenticator)
        self.agents = Agents(dispatcher, authenticator)
        self._reader = reader

    def close(self) -> None:
        self._reader.end_process()
