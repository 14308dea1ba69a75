"""The native API, called from within, so that its checks, roles and history apply as ever."""

from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from cuebot_py.dispatch.dispatcher import Dispatcher
from cuebot_py.opencue.rqd.hosts import RqdHosts
from cuebot_py.rpc.farm_service import FarmService
from cuebot_py.service.access import CALLER
from cuebot_py.store import queries
from cuefarm.errors import Refused
from cuefarm.model.settings import setting_texts
from cuefarm.wire import farm_pb2 as pb

_P = ParamSpec("_P")
_T = TypeVar("_T")
_METHODS = pb.DESCRIPTOR.services_by_name["Farm"].methods_by_name


class Native(FarmService):
    rqds: RqdHosts | None = None
    """None unless they may join."""

    @property
    def dispatcher(self) -> Dispatcher:
        return self._dispatcher

    async def read(
        self,
        query: Callable[Concatenate[sa.Connection, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        return await self._read(query, *args, **kwargs)

    async def call(self, name: str, /, **fields: object) -> Any:
        CALLER.get().require_call(name)
        request = getattr(pb, _METHODS[name].input_type.name)(**fields)
        return await getattr(self, name)(request, None)

    async def edit(self, job_id: str, layer: str | None = None, **edits: object) -> None:
        await self.call("EditJob", job=job_id, layer=layer, edits=setting_texts(edits))

    async def configure(self, kind: str, name: str, settings: Mapping[str, object]) -> None:
        await self.call("ChangeSettings", kind=kind, name=name, settings=setting_texts(settings))

    async def require_new(self, kind: str, name: str) -> None:
        """Here, setting something makes it. OpenCue's clients expect that not to overwrite."""
        if any(row["name"] == name for row in await self.read(queries.settings_rows, kind)):
            raise Refused(f"There is a {kind} {name!r} already. Change that one instead.")
