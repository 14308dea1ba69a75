"""Keeps CPU frames from taking the cores and memory that idle cards need for queued GPU work."""

from collections.abc import Mapping

import numpy as np

from cuebot_py.scheduling.fit import (
    left_over,
    seats_on_cards,
)
from cuebot_py.scheduling.shape import Shape, Shapes
from cuebot_py.scheduling.table import HostColumns, Mask, Numbers, Table, View

_MOST_KEPT = 10_000
_HOSTS_PER_CHANGE = 20
"""The hosts with idle cards are sorted again after one change for every so many of them."""


class Headroom:
    """Decides where a CPU frame would leave enough cores and memory for the queued GPU frames.

    A host's seats are the further frames of a GPU shape that it could run without its CPU frames.
    """

    def __init__(self, table: Table, queued: list[Shape]) -> None:
        self.queued = queued
        """The GPU shapes that have frames waiting."""
        self._table, self._shapes = table, Shapes(queued)
        self._is_plain = not (self._shapes.linked or self._shapes.refused)
        self._on_cards: dict[object, Numbers] = {}
        self._ample: dict[tuple[Shape, int], bool] = {}
        self._ahead = np.zeros((0, 0), np.int64)
        self._ahead_valid_until = -1

    def is_ample(self, shape: Shape, row: int) -> bool:
        """Returns whether a CPU frame leaves enough for every seat on this host.

        If so, the other hosts need no look.
        """
        key = shape, self._table.host_rows[row].fingerprint
        if (ample := self._ample.get(key)) is None:
            if len(self._ample) > _MOST_KEPT:
                self._ample.clear()
            hosts = self._table.view([row]).hosts
            ample = self._leaves(shape, hosts, self._seats(hosts)).item()
            if self._is_plain:
                self._ample[key] = ample
        return ample

    def is_left(self, shape: Shape, view: View, waiting: Mapping[Shape, int]) -> Mask:
        """Returns the hosts on which a CPU frame leaves enough for the seats that are needed.

        `waiting` has the number of frames of each queued shape.
        """
        if not view.cards.milli_free.any():
            return np.ones(len(view), bool)
        # Over the whole farm, only as many seats are kept as there are frames to fill them.
        frames = np.array([*map(waiting.__getitem__, self.queued)])[:, None]
        seats = self._seats(view.hosts) * (view.cards.milli_free.max(axis=0) > 0)
        kept = np.clip(frames - self._seats_ahead()[:, view.hosts.row], 0, seats)
        return self._leaves(shape, view.hosts, kept)

    def _seats_ahead(self) -> Numbers:
        """Counts the seats on the hosts that come before each host, as (shapes, all hosts).

        Hosts with more free cores come first, since they are nearer to running a GPU frame.
        """
        table = self._table
        if table.version > self._ahead_valid_until or len(table.hosts) > self._ahead.shape[1]:
            farm = table.view()
            rows = np.flatnonzero(farm.cards.milli_free.max(axis=0) > 0)
            free = [-farm.hosts.memory_free[rows], -farm.hosts.millicores_free[rows]]
            rows = rows[np.lexsort(free)]
            self._ahead = np.zeros((len(self.queued), len(farm)), np.int64)
            if rows.size:
                seats = self._seats(HostColumns(*(column[rows] for column in farm.hosts)))
                self._ahead[:, rows] = seats.cumsum(axis=1) - seats
            self._ahead_valid_until = table.version + len(rows) // _HOSTS_PER_CHANGE
        return self._ahead

    def _leaves(self, shape: Shape, hosts: HostColumns, seats: Numbers) -> Mask:
        """Returns the hosts on which a frame of this shape leaves enough for these seats."""
        millicores, memory_mib = left_over(shape, hosts)
        for_cores = (seats * self._millicores(hosts)).max(axis=0)
        for_memory = (seats * self._shapes.memory_mib[:, 0]).max(axis=0)
        leaves: Mask = (millicores >= for_cores) & (memory_mib >= for_memory) | (for_cores == 0)
        return leaves

    def _seats(self, hosts: HostColumns) -> Numbers:
        """Counts each host's seats for each queued shape, as (shapes, hosts)."""
        rows, host_rows = hosts.row.tolist(), self._table.host_rows
        keys = [host_rows[row].layout for row in rows] if self._is_plain else rows
        if len(self._on_cards) > _MOST_KEPT or not self._is_plain:
            self._on_cards = {}
        known = self._on_cards
        if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in known}:
            view = self._table.view([*new.values()])
            known.update(zip(new, seats_on_cards(self._shapes, view).T, strict=True))
        on_cards = np.array([known[key] for key in keys]).T
        by_cores = (hosts.millicores - hosts.gpu_frames_millicores) // self._millicores(hosts)
        memory_left = hosts.memory_mib - hosts.gpu_frames_memory_mib
        by_memory = memory_left // self._shapes.memory_mib[:, 0]
        seats: Numbers = np.maximum(np.minimum(on_cards, np.minimum(by_cores, by_memory)), 0)
        return seats

    def _millicores(self, hosts: HostColumns) -> Numbers:
        shapes = self._shapes
        each: Numbers = np.maximum(shapes.millicores, shapes.whole_host * hosts.millicores)[:, 0]
        return each
