"""Knows which frames would fit each provider's hosts: as they are stated, and as they turn out."""

from dataclasses import replace
from typing import NamedTuple

from cuebot_py.core.farm import Farm
from cuebot_py.core.jobs import Job
from cuebot_py.scheduling.shape import Shape
from cuebot_py.scheduling.table import Table, View
from cuebot_py.scheduling.uses import Use, uses_on

BAR_SECONDS = 3600
_SHAPES_KEPT = 50_000


class Bar(NamedTuple):
    """Why no host of a pool is asked for, for some frames, and until when on the farm's clock."""

    reason: str
    until: float


class Prospects:
    """A table with one imagined host for each provider, and what the real ones have not run."""

    def __init__(self) -> None:
        self.bars: dict[Shape | Job, dict[str, Bar]] = {}
        """By pool, for each shape that did not fit its hosts, and each job that they refused."""
        self._table = Table()
        self._made_from: object = None
        self._uses: dict[Shape, dict[str, Use]] = {}

    def refresh(self, farm: Farm) -> None:
        """Takes in any change to the providers or their pools, and lifts old bars."""
        made_from = [(provider, farm.pools[pool]) for pool, provider in farm.providers.items()]
        if made_from != self._made_from or len(self._uses) > _SHAPES_KEPT:
            self._table, self._made_from, self._uses = Table(), made_from, {}
            for provider, pool in made_from:
                self._table.refresh(provider.imagine(f"/{pool.name}"), pool)  # no host's name
        lasting = (
            (key, {pool: bar for pool, bar in bars.items() if bar.until > farm.clock})
            for key, bars in self.bars.items()
        )
        self.bars = {key: bars for key, bars in lasting if bars}

    def view(self, pool: str) -> View:
        return self._table.view([self._table.rows[f"/{pool}"]])

    def knows(self, shape: Shape) -> bool:
        """Returns whether `uses` has a quick answer for the shape."""
        return shape in self._uses

    def uses(self, shape: Shape, job: Job | None = None) -> dict[str, Use]:
        """Returns what a frame would take of each provider's host that it may have, by pool."""
        if (uses := self._uses.get(shape)) is None:
            pairs = zip(self._table.pools, uses_on([shape], self._table.view()), strict=True)
            uses = self._uses[shape] = {pool.name: its[0] for pool, its in pairs if its}
        if uses and self.bars and (bars := self.bars_on(shape, job)):
            return {pool: use for pool, use in uses.items() if pool not in bars}
        return uses

    def bars_on(self, shape: Shape, job: Job | None) -> dict[str, Bar]:
        return self.bars.get(_key(shape), {}) | (self.bars.get(job, {}) if job else {})

    def bar(self, farm: Farm, pool: str, frames: Shape | Job, reason: str) -> None:
        key = _key(frames) if isinstance(frames, Shape) else frames
        self.bars.setdefault(key, {})[pool] = Bar(reason, farm.clock + BAR_SECONDS)


def _key(shape: Shape) -> Shape:
    return replace(shape, refused_by=frozenset()) if shape.refused_by else shape
