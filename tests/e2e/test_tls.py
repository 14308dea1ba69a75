"""A farm beyond loopback, on a network that holds nothing else."""

import re
import socket
import ssl
import subprocess
import tomllib
import urllib.error
import urllib.request

import pytest

import cuefarm
from tests.support.namespaces import in_own_network
from tests.support.needs import need_program
from tests.support.postgres import Postgres
from tests.support.studio import Studio, run_cli
from tests.support.web import Api

pytestmark = pytest.mark.e2e

HERE = "198.18.0.1"


def refusal(studio, **env):
    env = {"CUEFARM_ADDRESS": studio.address, "CUEFARM_TOKEN": studio.token} | env
    return run_cli("jobs", status=1, env=env).stderr


@in_own_network
def test_a_first_start_makes_an_authority_and_a_token_brings_all_that_is_needed(tmp_path):
    options = "--advertise", HERE, "--metrics", f"{HERE}:0", "--http", "0.0.0.0:0"
    with Studio(tmp_path, *options, listen="0.0.0.0:0") as studio:
        config = studio.config_for("a", "agent")
        studio.add_agent(env={"CUEFARM_CONFIG": str(config)})
        studio.server.stop()
        studio.server.start()
        assert studio.run(["echo", "safe"])[1] == ["safe"]
        assert "PRIVATE" not in config.read_text()
        assert {key.stat().st_mode & 0o777 for key in tmp_path.glob("server/tls/*.key")} == {0o600}

        assert "authority not trusted" in refusal(studio)
        assert "without TLS" in refusal(studio, CUEFARM_TLS="no")
        assert "name is not known here" in refusal(studio, CUEFARM_ADDRESS="farm.invalid")

        trust = ssl.create_default_context(cafile=tmp_path / "server/tls/authority.crt")
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust)
        url = re.findall(r"https://\S+/metrics", studio.server.output())[-1]

        def scrape(path):
            headers = {"Authorization": f"Bearer {tomllib.loads(path.read_text())['token']}"}
            request = urllib.request.Request(url, headers=headers)
            return urllib.request.build_opener(*handlers).open(request).read()

        assert b"cuefarm_leading 1" in scrape(studio.config_for("prometheus", "viewer"))
        with pytest.raises(urllib.error.HTTPError, match="401"):
            scrape(config)

        link = studio.farm.web()
        assert link.startswith(f"https://{HERE}:")
        with Api(link.partition("#")[0]) as browser:
            browser.verify = str(tmp_path / "server/tls/authority.crt")
            secret = {"link": link.partition("sign-in=")[2]}
            browser.post("/page/sign-in", json=secret, headers={"Cuefarm-Page": "1"})
            assert [cookie.secure for cookie in browser.cookies] == [True]


@in_own_network
def test_each_dispatcher_has_its_own_authority_and_one_configuration_trusts_both(tmp_path):
    with (
        Postgres() as postgres,
        Studio(tmp_path, listen=f"{HERE}:0", env={"CUEFARM_DATABASE": postgres.url}) as studio,
    ):
        studio.add_standby()
        studio.add_agent(env={"CUEFARM_CONFIG": str(studio.config_for("a", "agent"))})
        with cuefarm.connect(config=studio.config_for("ann", "viewer")) as farm:
            studio.server.stop()
            assert (studio.run(["true"])[0].state, len(farm.jobs(all=True))) == ("succeeded", 1)


@in_own_network
def test_the_studios_certificate_is_used_and_its_name_is_checked(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=farm -addext subjectAltName=IP:" + HERE
    command = [need_program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True)
    options = "--tls-cert", certificate, "--tls-key", key, "--tls-ca", certificate
    with Studio(tmp_path, *options, "--advertise", HERE, listen="0.0.0.0:0") as studio:
        studio.add_agent(env={"CUEFARM_CONFIG": str(studio.config_for("a", "agent"))})
        env = {"CUEFARM_ADDRESS": f"127.0.0.1:{studio.server.port}"}
        assert "for another name" in studio.cli("jobs", status=1, env=env).stderr
    swapped = "--tls-cert", key, "--tls-key", certificate
    assert "no pair" in run_cli("server", "--data", tmp_path, *swapped, status=2).stderr


@in_own_network
def test_plaintext_on_a_network_takes_a_flag_at_both_ends(tmp_path):
    with Studio(tmp_path, "--plaintext", listen=f"{HERE}:0") as studio:
        assert "not encrypted" in studio.server.output()
        assert "--advertise" not in studio.server.output()
        assert "tls = false" in studio.config_for("ann", "artist").read_text()
        assert "does not speak TLS" in refusal(studio)


@in_own_network
def test_a_server_on_every_address_says_by_which_name_hosts_will_look_for_it(tmp_path):
    with Studio(tmp_path, listen="0.0.0.0:0") as studio:
        assert f"look for it as {socket.gethostname()}. " in studio.server.output()
