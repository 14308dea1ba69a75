"""Takes the samples of the whole farm from which its plots are drawn."""

from collections.abc import Iterable
from datetime import timedelta

from cuebot_py.core.farm import Farm
from cuebot_py.core.hosts import HostState
from cuebot_py.core.jobs import FrameState
from cuefarm.model.records.reports import FarmSample
from cuefarm.values.units import MILLI

SAMPLE_SECONDS = 5
SAMPLES_KEPT_FOR = timedelta(hours=12)


def sample_of(farm: Farm) -> FarmSample:
    hosts = [host for host in farm.hosts.values() if host.state is HostState.UP]
    cards = [card for host in hosts for card in host.cards.values() if not card.missing]
    loads = [card.load.latest for card in cards if card.load.is_fresh(farm.clock)]
    layers = (layer for job in farm.jobs.values() for layer in job.layers if layer.wants_hosts)
    return FarmSample(
        at=farm.now,
        cores=_whole(host.millicores.offered for host in hosts),
        cores_booked=_whole(host.millicores.booked for host in hosts),
        gpus=len(cards),
        gpus_booked=_whole(host.gpu_frames.gpu_milli for host in hosts),
        gpus_used=sum(loads) / 100 if loads else None,
        frames_running=len(farm.attempts) - sum(job.frames_parked for job in farm.jobs.values()),
        frames_waiting=sum(layer.counts[FrameState.WAITING] for layer in layers),
    )


def _whole(thousandths: Iterable[int]) -> float:
    return sum(thousandths) / MILLI
