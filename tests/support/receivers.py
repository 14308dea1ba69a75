"""Real HTTP and SMTP servers on loopback, which keep what they are sent."""

import email
import email.policy
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

SECRET = "s3cr3t"


class Web(ThreadingHTTPServer):
    """`answer` gives a body's status and headers. `tries` has every body, `posts` those taken."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"
        self.tries, self.posts, self.logins = [], [], []
        self.answer = lambda body: (200, {})

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @property
    def events(self):
        return [event for post in self.posts for event in post["events"]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = self.server.answer(body)
        self.server.logins.append(self.headers["Authorization"])
        self.server.tries.append(body)
        if status == 200:
            self.server.posts.append(body)
        self.send_response(status)
        for header in (headers | {"Content-Length": "2"}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *arguments):
        pass


class Mail:
    """Takes mail for anyone but nobody@example.com. It can be stopped and started again."""

    def __init__(self, **options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.letters, self.recipients, self._options = [], [], options
        self._controller = None

    def url(self, to="ann@example.com", login=""):
        return f"mailto://{login}127.0.0.1:{self.port}?from=farm@example.com&to={to}"

    def start(self):
        self._controller = Controller(self, "127.0.0.1", self.port, **self._options)
        self._controller.start()
        return self

    def stop(self, *exception):
        if self._controller:
            self._controller.stop()
        self._controller = None

    __enter__, __exit__ = start, stop

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address == "nobody@example.com":
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.recipients += envelope.rcpt_tos
        self.letters.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"
