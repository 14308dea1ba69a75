"""Compares each host's latest attempts with those of other hosts on the same layers."""

from datetime import timedelta

import sqlalchemy as sa

from cuebot_py.store.queries import fetch
from cuebot_py.store.restore import from_row
from cuefarm.model.host_health import HostHealth

_LATEST, _WITHIN = 100, timedelta(days=1)
# A host counts for as many frames of a layer as the others have, at most, since a comparison is
# only as good as its smaller side. A success that has a reason was odd, as when it was skipped.
_HEALTH = sa.text("""
    WITH by_layer AS (
        SELECT hosts.name AS host, job_id, layer_index, count(*) AS tried,
            count(*) FILTER (WHERE outcome = 'failed') AS failed,
            count(length) AS timed, coalesce(sum(length), 0) AS lengths
        FROM hosts, LATERAL (
            SELECT job_id, layer_index, outcome, CASE
                WHEN outcome = 'succeeded' AND reason IS NULL AND run_seconds > 0
                THEN ln(run_seconds) END AS length
            FROM attempts
            WHERE host = hosts.name AND ended_at > now() - :within
                AND outcome IN ('succeeded', 'failed')
            ORDER BY ended_at DESC LIMIT :latest
        ) latest
        WHERE hosts.state <> 'removed'
        GROUP BY 1, 2, 3
    ), beside AS (
        SELECT *, nullif(sum(tried) OVER layer - tried, 0) AS others_tried,
            sum(failed) OVER layer - failed AS others_failed,
            sum(timed) OVER layer - timed AS others_timed,
            sum(lengths) OVER layer - lengths AS others_lengths
        FROM by_layer WINDOW layer AS (PARTITION BY job_id, layer_index)
    )
    SELECT host, sum(tried)::int AS attempts, (sum(failed) / sum(tried))::float AS failure_rate,
        (sum(tried * others_failed / others_tried)
            / sum(tried) FILTER (WHERE others_tried > 0))::float AS others_failure_rate,
        exp(sum(least(timed, others_timed)
                * (others_lengths / nullif(others_timed, 0) - lengths / nullif(timed, 0)))
            / nullif(sum(least(timed, others_timed)), 0)) AS speed
    FROM beside GROUP BY host ORDER BY host
""").bindparams(latest=_LATEST, within=_WITHIN)


def list_host_health(connection: sa.Connection) -> list[HostHealth]:
    return [from_row(HostHealth, row) for row in fetch(connection, _HEALTH)]
