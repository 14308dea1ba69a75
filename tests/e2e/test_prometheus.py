"""Load from a real Prometheus, which scrapes metrics in DCGM exporter's form."""

import json
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.needs import need_program
from tests.support.slices import check_slices_follow_the_load, take_a_slice_of_each
from tests.support.waiting import until

pytestmark = pytest.mark.e2e


@pytest.fixture
def exporter():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(server.metrics.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.metrics = ""
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def prometheus(exporter, tmp_path):
    target = {"targets": [f"127.0.0.1:{exporter.server_port}"]}
    scrape = {"job_name": "dcgm", "scrape_interval": "1s", "static_configs": [target]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=samples"]
    command = [need_program("prometheus"), *options, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        process.url = f"http://{address}"
        yield process
        process.kill()


def test_the_next_slice_goes_to_the_host_that_prometheus_finds_less_loaded(
    studio, make_driver, exporter, prometheus
):
    driver = make_driver(1)
    driver.cards[0].utilization = 100  # which must not count
    driver.apply()
    studio.add_agent("a", "--tags", "a", driver=driver)
    studio.add_agent("b", "--tags", "b", "--gpus", "RTX:24G")
    studio.cli("pool", "set", "default", "--prometheus", prometheus.url)
    take_a_slice_of_each(studio)

    def set_loads(loads):
        labels = {
            "a": f'gpu="5",UUID="{driver.cards[0].uuid}",hostname="x"',
            "b": 'gpu="0",UUID="GPU-b",Hostname="b.studio.test"',
        }
        lines = (f"DCGM_FI_DEV_GPU_UTIL{{{labels[host]}}} {loads[host]}\n" for host in loads)
        exporter.metrics = "# TYPE DCGM_FI_DEV_GPU_UTIL gauge\n" + "".join(lines)

    check_slices_follow_the_load(studio, set_loads, "prometheus")

    prometheus.kill()
    until(lambda: [(g.load, g.load_source) for g in studio.farm.gpus()] == [(33, "bookings")] * 2)
    assert "Placement goes by bookings" in studio.server.output()
    assert studio.run(["true"], gpus=0.33)[0].state == "succeeded"
