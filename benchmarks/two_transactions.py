"""Measures the baseline: only one PostgreSQL transaction to book a frame, and one to end it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

_CONNECTIONS = 4
_SETUP = """
    CREATE SCHEMA baseline; SET search_path = baseline;
    CREATE TABLE hosts AS SELECT id, 64 AS cores FROM generate_series(0, 1199) id;
    ALTER TABLE hosts ADD PRIMARY KEY (id);
    CREATE TABLE frames AS
        SELECT id, 'waiting' AS state, NULL::int AS host FROM generate_series(1, 1000000) id;
    ALTER TABLE frames ADD PRIMARY KEY (id);
    CREATE INDEX ON frames (id) WHERE state = 'waiting';
    CREATE TABLE attempts (frame int PRIMARY KEY, host int, began timestamptz, ended timestamptz);
    ANALYZE frames, hosts
"""
_NEXT = "SELECT id FROM frames WHERE state = 'waiting' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED"
_BOOK = (
    "UPDATE frames SET state = 'running', host = %(host)s WHERE id = %(id)s",
    "UPDATE hosts SET cores = cores - 1 WHERE id = %(host)s",
    "INSERT INTO attempts VALUES (%(id)s, %(host)s, now())",
)
_COMPLETE = (
    "UPDATE frames SET state = 'succeeded' WHERE id = %(id)s",
    "UPDATE hosts SET cores = cores + 1 WHERE id = %(host)s",
    "UPDATE attempts SET ended = now() WHERE frame = %(id)s",
)


def frames_a_second(sockets: Path, rounds: int, seconds: float) -> list[float]:
    place = f"host={sockets} user=cuefarm dbname=postgres options=-csearch_path=baseline"
    with psycopg.connect(place) as connection:
        connection.execute(_SETUP)

    def work(stop: threading.Event) -> int:
        done = 0
        with psycopg.connect(place) as connection:
            while not stop.is_set():
                [(frame,)] = connection.execute(_NEXT)
                for statements in (_BOOK, _COMPLETE):
                    for statement in statements:
                        connection.execute(statement, {"id": frame, "host": frame % 1200})
                    connection.commit()
                done += 1
        return done

    def one_round() -> float:
        stop = threading.Event()
        with ThreadPoolExecutor(_CONNECTIONS) as threads:
            counts = threads.map(work, [stop] * _CONNECTIONS)
            time.sleep(seconds)
            stop.set()
            return sum(counts) / seconds

    return [one_round() for _ in range(rounds)]
