import pytest

import cuefarm
from cuefarm.config import Config, load_config
from cuefarm.route import Route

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
        ("token = 5", "must be text"),
        ('token = "a"\naddress = "http://farm"', "Write it like 127.0.0.1:8450"),
    ],
)
def test_a_wrong_file_is_refused_with_the_remedy(path, text, problem):
    path.write_text(text)
    with pytest.raises(cuefarm.InvalidInput, match=problem):
        load_config()
