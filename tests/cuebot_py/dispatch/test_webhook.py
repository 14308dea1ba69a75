"""The webhook against a real HTTP server. Its pauses are noted, and not waited for."""

import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cuebot_py.dispatch.webhook import Webhook
from tests.support.waiting import until


@pytest.fixture
def deliver():
    """Gives events to a receiver with these first answers. Returns its posts and the pauses."""
    seen, answers = [], []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            status, headers = answers.pop(0) if answers else (200, {})
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()

    def run(texts, *first_answers):
        answers.extend(first_answers)
        entries = [{"kind": "alert", "text": text, "at": datetime.now(UTC)} for text in texts]
        url = f"http://127.0.0.1:{server.server_port}/secret"
        Webhook(sleep=seen.append).committed(url, {"history": entries})
        until(lambda: seen[-2:] == [texts[-1], 1])
        return seen

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield run
        server.shutdown()


def test_posts_are_spaced(deliver):
    assert deliver("ab") == ["a", 1, "b", 1]


def test_a_long_queue_is_worked_off_without_spacing(deliver):
    seen = deliver([str(number) for number in range(300)])
    assert (len(seen) - seen.count(1), seen.count(1) < 110) == (300, True)


@pytest.mark.parametrize(
    ("asked", "waited"),
    [("30", 30), ("86400", 60), ("Fri, 31 Dec 2100 00:00:00 GMT", 60), ("soon", 1), ("-5", 1)],
)
def test_a_429_is_waited_out_up_to_a_bound(deliver, asked, waited):
    assert deliver("ab", (429, {"Retry-After": asked})) == ["a", waited, "a", 1, "b", 1]


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_a_missed_event_that_asks_for_the_new_url(deliver, caplog, status):
    assert deliver("ab", (status, {"Location": "/moved"})) == ["a", 1, "b", 1]
    assert "missed an event: it redirects. Give its new URL" in caplog.text
    assert "secret" not in caplog.text
