"""The server's end of one process in which the policy runs."""

import asyncio
import pickle
from pathlib import Path

from cuebot_py.house_rules.messages import Failed, Reply, Request
from cuebot_py.startup.workers import Worker

_LOAD_SECONDS = 10
_CALL_SECONDS = 5
_LAYERS_A_SECOND = 400
"""A large job gets more time, since reading and checking its layers counts too."""


class PolicyWorker(Worker):
    """A process that loads the policy once, and then answers one request at a time."""

    def __init__(self, path: Path) -> None:
        super().__init__("The policy", "cuebot_py.house_rules", str(path))
        self._name = path.name
        self.is_usable = False
        """Whether it has loaded the policy, and owes no reply."""

    async def load(self) -> Reply:
        reply = await self._reply_to(None, _LOAD_SECONDS)
        self.is_usable = not isinstance(reply, Failed)
        return reply

    async def ask(self, request: Request) -> Reply:
        seconds = _CALL_SECONDS + len(request.job.layers) // _LAYERS_A_SECOND
        return await self._reply_to(request, seconds)

    async def _reply_to(self, request: Request | None, seconds: int) -> Reply:
        self.is_usable = False
        try:
            reply: Reply = await asyncio.wait_for(self.exchange(request), seconds)
        except ChildProcessError as error:
            return Failed(f"{self._name}: {error}")
        except TimeoutError:
            return Failed(f"{self._name}: it took over {seconds} s")
        except (ImportError, AttributeError, pickle.UnpicklingError) as error:
            return Failed(f"{self._name}: it gave a value of a class of its own", str(error))
        self.is_usable = True
        return reply
