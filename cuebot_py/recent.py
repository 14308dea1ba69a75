"""The cards' last readings and the farm's last samples, for plots. A restart forgets them."""

import struct
from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime

from cuefarm.link import CardReading
from cuefarm.records import FarmSample, GpuReading

SAMPLE_SECONDS = 5

_SAMPLES = 12 * 3600 // SAMPLE_SECONDS
_READINGS = 180
# Packed, since as objects 40,000 cards' would take a gigabyte. The time, then the figures.
_PACKED = struct.Struct("<Ihihhi")
_UNKNOWN = -1
_LARGEST = (2**15 - 1, 2**31 - 1, 2**15 - 1, 2**15 - 1, 2**31 - 1)


class Recent:
    def __init__(self) -> None:
        self.samples: deque[FarmSample] = deque(maxlen=_SAMPLES)
        self._cards: dict[str, bytearray] = {}

    def add_readings(self, readings: Mapping[str, CardReading], now: float) -> None:
        """One a second is kept, so that an eager agent does not shorten the history."""
        for uuid, reading in readings.items():
            kept = self._cards.setdefault(uuid, bytearray())
            if kept and _PACKED.unpack_from(kept, -_PACKED.size)[0] == int(now):
                del kept[-_PACKED.size :]
            figures = (
                figure if figure is not None and 0 <= figure <= largest else _UNKNOWN
                for figure, largest in zip(_figures(reading), _LARGEST, strict=True)
            )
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


def _figures(card: CardReading) -> tuple[int | None, ...]:
    return (
        card.utilization,
        card.memory_used_mib,
        card.temperature_c,
        card.power_w,
        card.memory_unbooked_mib,
    )
