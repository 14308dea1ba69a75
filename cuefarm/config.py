"""Where the farm is, and the token that it wants."""

import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from cuefarm.checks import check_text
from cuefarm.errors import Error, InvalidInput, Unauthorized, suggestion
from cuefarm.files import read_text

DEFAULT_PORT = 8450
DEFAULT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"
CONFIG_NAME = "client.toml"

_KEYS = ("address", "token")
_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Config:
    address: str
    token: str = field(repr=False)


def default_data_folder() -> Path:
    return platformdirs.user_data_path("cuefarm", appauthor=False)


def load_config(
    address: str | None = None, token: str | None = None, path: Path | None = None
) -> Config:
    """Arguments override the environment, which overrides the file."""
    for name, value in (("address", address), ("token", token)):
        check_text(value or "", name)
    address = address or os.environ.get("CUEFARM_ADDRESS")
    token = token or os.environ.get("CUEFARM_TOKEN")
    if not (address and token) and (path := path or _find_file()):
        values = read_config_file(path)
        address, token = address or values.get("address"), token or values.get("token")
    if not token:
        raise Unauthorized(
            "No farm is configured. Start one with `cuefarm up`, or set CUEFARM_CONFIG to the "
            f"{CONFIG_NAME} that your farm's server wrote."
        )
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise InvalidInput("The token holds spaces or odd characters. Copy it again.")
    host, port = split_address(address or DEFAULT_ADDRESS)
    return Config(f"{host}:{port}", token.strip())


def split_address(address: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or int(match[2] or 0) > 65535:
        raise InvalidInput(f"address {address!r} is not valid. Write it like {DEFAULT_ADDRESS}.")
    return match[1], int(match[2] or DEFAULT_PORT)


def read_config_file(path: Path) -> dict[str, str]:
    text = read_text(path, "Check CUEFARM_CONFIG.")
    try:
        values = tomllib.loads(text)
    except ValueError as error:
        raise InvalidInput(f'{path}: {error}. Write each line like token = "...".') from None
    for key, value in values.items():
        if key not in _KEYS:
            remedy = suggestion(key.lower(), _KEYS, f"The keys are {' and '.join(_KEYS)}.")
            raise InvalidInput(f"{path}: unknown key {key!r}. {remedy}")
        if not isinstance(value, str):
            raise InvalidInput(f"{path}: {key} must be text. Put it in quotes.")
        if not value.strip():
            raise InvalidInput(f"{path}: {key} is empty. Fill it in, or remove the line.")
    return values


def write_config_file(path: Path, config: Config) -> None:
    """Readable by its owner alone, and never seen half written."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(f"{key} = {json.dumps(getattr(config, key))}\n" for key in _KEYS)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_own_config(config: Config) -> Path:
    path = _own_folder() / CONFIG_NAME
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_config_file(path, config)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}. Set CUEFARM_CONFIG instead.") from None
    return path


def _own_folder() -> Path:
    return platformdirs.user_config_path("cuefarm", appauthor=False)


def _find_file() -> Path | None:
    if named := os.environ.get("CUEFARM_CONFIG"):
        return Path(named)
    paths = (folder / CONFIG_NAME for folder in (_own_folder(), default_data_folder()))
    return next((path for path in paths if os.access(path, os.F_OK)), None)
