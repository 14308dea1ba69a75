"""The cards' last readings, for plots. A restart forgets them."""

import operator
import struct
from collections.abc import Mapping
from dataclasses import fields
from datetime import UTC, datetime

from cuefarm.model.agent_messages import CardReading
from cuefarm.model.records.hosts import GpuReading

_READINGS = 120
# Packed, since as objects 40,000 cards' would take a gigabyte. The time, then the figures.
_PACKED = struct.Struct("<I5i")
_FIGURES = operator.attrgetter(*(field.name for field in fields(GpuReading)[2:]))
_UNKNOWN = -1


class RecentReadings:
    """A short history of each card's readings."""

    def __init__(self) -> None:
        self._cards: dict[str, bytearray] = {}

    def add_readings(self, readings: Mapping[str, CardReading], now: float) -> None:
        """Keeps one reading a second, so that an eager agent does not shorten the history."""
        for uuid, reading in readings.items():
            kept = self._cards.setdefault(uuid, bytearray())
            if kept and _PACKED.unpack_from(kept, -_PACKED.size)[0] == int(now):
                del kept[-_PACKED.size :]
            figures = [_UNKNOWN if figure is None else figure for figure in _FIGURES(reading)]
            kept += _PACKED.pack(int(now), *figures)
            del kept[: -_READINGS * _PACKED.size]

    def readings(self, uuid: str, count: int = _READINGS) -> list[GpuReading]:
        kept = self._cards.get(uuid, b"")[-count * _PACKED.size :]
        return [
            GpuReading(
                uuid,
                datetime.fromtimestamp(at, UTC),
                *[None if figure == _UNKNOWN else figure for figure in figures],
            )
            for at, *figures in _PACKED.iter_unpack(kept)
        ]
