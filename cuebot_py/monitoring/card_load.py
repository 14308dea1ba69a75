"""Cards' load from the Prometheus servers that pools name, where DCGM exporter put it."""

import asyncio
import http.client
import json
import logging
import math
import time
import urllib.parse
import urllib.request
from typing import NoReturn

from cuebot_py.core.events import LoadMeasured
from cuebot_py.dispatch.dispatcher import Dispatcher

_METRIC = "DCGM_FI_DEV_GPU_UTIL"
# Left to itself, Prometheus answers with samples of up to five minutes old.
_QUERY = f"{_METRIC} and (time() - timestamp({_METRIC}) < 90)"
_POLL_SECONDS = 5.0
_CHECK_SECONDS = 0.5

_log = logging.getLogger(__name__)


async def poll_prometheus(dispatcher: Dispatcher) -> NoReturn:
    """Reads the cards' load from each pool's Prometheus.

    Each server has its own task, so that a slow one delays no other.
    """
    tasks: dict[str, asyncio.Task[NoReturn]] = {}
    try:
        while True:
            urls = dispatcher.prometheus_urls()
            for url in urls - tasks.keys():
                tasks[url] = asyncio.create_task(_poll(dispatcher, url))
            for url in tasks.keys() - urls:
                tasks.pop(url).cancel()
            await asyncio.sleep(_CHECK_SECONDS)
    finally:
        for task in tasks.values():
            task.cancel()


async def _poll(dispatcher: Dispatcher, url: str) -> NoReturn:
    last_trouble = None
    while True:
        started = time.monotonic()
        try:
            event = await asyncio.to_thread(_fetch, url)
            dispatcher.tell(event)
            trouble = None if event.by_uuid or event.by_place else f"it has no recent {_METRIC}"
        except (OSError, http.client.HTTPException) as error:
            trouble = str(getattr(error, "reason", error))
        except (ValueError, LookupError, TypeError, AttributeError):
            trouble = "its answer is not that of a Prometheus"
        if trouble and trouble != last_trouble:
            _log.warning("No load from %s: %s. Placement goes by bookings.", url, trouble)
        elif last_trouble and not trouble:
            _log.info("Load comes from %s again.", url)
        last_trouble = trouble
        await asyncio.sleep(started + _POLL_SECONDS - time.monotonic())


def _fetch(url: str) -> LoadMeasured:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    query = urllib.parse.urlencode({"query": _QUERY})
    with direct.open(f"{url.rstrip('/')}/api/v1/query?{query}", timeout=_POLL_SECONDS) as reply:
        series = json.load(reply)["data"]["result"]
    event = LoadMeasured(url, {}, {})
    for one in series:
        labels, percent = one["metric"], float(one["value"][1])
        if math.isnan(percent) or not 0 <= percent <= 100:
            continue
        if "UUID" in labels:
            event.by_uuid[labels["UUID"]] = percent
        host = labels.get("hostname") or labels.get("Hostname")  # the exporter has had both
        if host and labels.get("gpu", "").isdecimal():
            event.by_place[host.partition(".")[0], int(labels["gpu"])] = percent
    return event
