import pytest

import cuefarm
from cuefarm.client.config import Config, load_config
from cuefarm.model.route import Route

TEXT = 'address = "farm:9000"\r\ntoken = "secret"\r\n'


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.delenv("CUEFARM_ADDRESS", raising=False)
    monkeypatch.delenv("CUEFARM_TOKEN", raising=False)
    monkeypatch.setenv("CUEFARM_CONFIG", str(tmp_path / "client.toml"))
    return tmp_path / "client.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(path, encoding):
    path.write_bytes(TEXT.encode(encoding))
    assert load_config() == Config(Route(("farm:9000",), tls=True), "secret")


def test_arguments_override_the_environment_which_overrides_the_file(path, monkeypatch):
    path.write_text(TEXT)
    monkeypatch.setenv("CUEFARM_ADDRESS", "other")
    assert load_config() == Config(Route(("other:8450",), tls=True), "secret")
    assert load_config("third:1") == Config(Route(("third:1",), tls=True), "secret")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('tokn = "a"', "Did you mean 'token'"),
        ("token = secret", "line 1"),
        ('token = "a"\naddress = ""', "address is empty"),
        ("token = [5]", "must be text"),
        ('token = "a"\nToken = "b"', "line 2: token was already given on line 1"),
        ('token = "a"\n\nTLS = "maybe"', "line 3: tls 'maybe' is not known"),
        ('token = "a"\naddress = "http://farm"', "Write it like 127.0.0.1:8450"),
    ],
)
def test_a_wrong_file_is_refused_with_the_remedy(path, text, problem):
    path.write_text(text)
    with pytest.raises(cuefarm.InvalidInput, match=problem):
        load_config()


@pytest.mark.parametrize(
    ("lines", "route"),
    [
        ('address = ["a", "b:1"]', Route(("a:8450", "b:1"), tls=True)),
        ('address = "a, b:1"\ntls = false', Route(("a:8450", "b:1"))),
        ('address = "localhost,[::1]:1"', Route(("localhost:8450", "[::1]:1"))),
        ('address = "127.0.0.1,a"', Route(("127.0.0.1:8450", "a:8450"), tls=True)),
    ],
)
def test_any_address_but_loopback_gets_tls_unless_that_is_turned_off(path, lines, route):
    path.write_text(f'token = "a"\n{lines}')
    assert load_config().route == route


def test_one_farms_plaintext_is_not_carried_over_to_another(path):
    path.write_text(f"{TEXT}tls = false")
    assert not load_config("farm:9000", "another").route.tls
    assert load_config("elsewhere", "another").route.tls


def test_an_empty_file_is_named(path):
    path.touch()
    with pytest.raises(cuefarm.Unauthorized, match=r"client\.toml has no token"):
        load_config()
