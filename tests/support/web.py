"""A client of a studio's HTTP API, and a studio that has one."""

import json
import re
import tomllib

import requests

from tests.support.studio import Studio


class WebStudio(Studio):
    def __init__(self, folder, *server_options, **more):
        super().__init__(folder, "--http", "127.0.0.1:0", *server_options, **more)

    def _connect(self, server):
        super()._connect(server)
        server.page = re.search(r"The page is at (\S+)", server.output())[1]
        if "--http-url" not in server.arguments:  # so that a restart comes back there
            server.arguments[2] = server.page.split("/")[2]

    @property
    def page(self):
        return self.server.page

    def token_for(self, name, role, **bounds):
        return tomllib.loads(self.farm.create_token(name, role, **bounds))["token"]

    def api(self, token=None):
        return Api(self.page, token or self.token)


class Api(requests.Session):
    """Paths are under /api/v1, unless they begin with a slash. `status` is what must come back."""

    def __init__(self, page, token=None):
        super().__init__()
        self.page, self.trust_env = page, False
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, url, status=200, **options):
        if "://" not in url:
            url = self.page + (url[1:] if url.startswith("/") else f"api/v1/{url}")
        response = super().request(method, url, timeout=60, **options)
        assert status in (None, response.status_code), response.text
        if not response.ok:
            assert response.headers["Content-Type"] == "application/problem+json"
            assert response.json()["status"] == response.status_code
        return response

    def pages(self, url):
        while url:
            response = self.get(url)
            yield response.json()
            url = response.links.get("next", {}).get("url")

    def events(self, url, **options):
        """Opens a stream. Returns the response, and an iterator of each event's name and data."""
        response = self.get(url, stream=True, **options)

        def each():
            name = None
            for line in response.iter_lines(chunk_size=None):
                key, _, value = line.decode().partition(": ")
                name = value if key == "event" else name
                if key == "data":
                    yield name, json.loads(value)

        return response, each()
