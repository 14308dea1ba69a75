"""The metrics' HTTP server. Its TLS and its token are tested with the rest of TLS."""

import asyncio
import http.client
import re
import signal
import socket
from contextlib import closing, suppress

import pytest
import uvloop
from starlette.responses import Response

from cuebot_py.web import http_server
from tests.support.studio import Studio, run_cli


@pytest.fixture(scope="module")
def studio(tmp_path_factory):
    with Studio(tmp_path_factory.mktemp("metrics"), "--metrics", "127.0.0.1:0") as started:
        yield started


def address_of(studio):
    return "127.0.0.1", int(re.search(r"http://\S+:(\d+)/metrics", studio.server.output())[1])


def get(studio, path):
    with closing(http.client.HTTPConnection(*address_of(studio), timeout=60)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        return reply.status, reply.getheader("Content-Type"), reply.read().decode()


def test_it_serves_the_metrics_and_points_there_from_anywhere_else(studio):
    status, kind, text = get(studio, "/metrics?any=thing")
    assert (status, kind) == (200, "text/plain; version=0.0.4; charset=utf-8")
    assert "cuefarm_leading" in text
    assert get(studio, "/")[::2] == (404, "Ask for /metrics.\n")


@pytest.mark.parametrize(
    "sent",
    [b"no HTTP\r\n\r\n", b"GET /metrics HTTP/1.1\r\nX: " + b"x" * 70_000],
    ids=["bad", "huge"],
)
def test_a_bad_request_is_turned_away_and_not_logged(studio, sent):
    studio.farm.jobs()  # by which time the lines of its start are in the log
    logged = studio.server.output()
    with socket.create_connection(address_of(studio), timeout=20) as client:
        client.sendall(sent)
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert get(studio, "/metrics")[0] == 200
    assert studio.server.output() == logged


def test_a_port_in_use_is_named_with_its_option(studio, tmp_path):
    taken = "{}:{}".format(*address_of(studio))
    options = "--data", tmp_path, "--listen", "127.0.0.1:0", "--metrics", taken
    said = run_cli("server", *options, status=1).stderr
    assert f"Cannot listen on {taken}: Address already in use. Change --metrics." in said


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_whole_server_quietly_despite_a_slow_client(tmp_path, number):
    with (
        Studio(tmp_path, "--metrics", "127.0.0.1:0") as studio,
        socket.create_connection(address_of(studio)) as client,
    ):
        client.sendall(b"GET /met")
        assert get(studio, "/metrics")[0] == 200
        studio.farm.jobs()
        logged = studio.server.output()
        assert studio.server.stop(number) == 0
        assert studio.server.output() == logged


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\n"], ids=["silent", "unfinished"])
def test_a_slow_client_is_cut_off(monkeypatch, sent):
    monkeypatch.setattr(http_server, "CONNECTION_SECONDS", 0.1)

    async def received():
        listening = socket.create_server(("127.0.0.1", 0))
        server = http_server.HttpServer(Response("answer"), [listening], None)
        reader, writer = await asyncio.open_connection(*listening.getsockname())
        try:
            writer.write(sent)
            with closing(writer), suppress(ConnectionResetError):
                return await asyncio.wait_for(reader.read(), 20)
        finally:
            await server.stop()

    assert not uvloop.run(received())
