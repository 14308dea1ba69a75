"""client.toml and the environment: the route to the farm, and the token that it wants."""

import json
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from cuefarm.documents import read_document
from cuefarm.documents.nodes import blaming, fields_of, texts_of
from cuefarm.errors import Error, InvalidInput, Unauthorized
from cuefarm.model.route import DEFAULT_ADDRESS, Route, is_loopback, parse_addresses
from cuefarm.system.files import read_text, write_secret
from cuefarm.values.checks import check_text, parse_flag, text_list
from cuefarm.values.paths import parse_path_map

CONFIG_NAME = "client.toml"

_KEYS = ("address", "token", "tls", "authority", "server_name", "map_path")
_PEM = "-----BEGIN"


@dataclass(frozen=True, slots=True)
class Config:
    """Where a farm is, and the token that a client shows it."""

    route: Route
    token: str = field(repr=False)
    path_map: dict[str, str] = field(default_factory=dict)
    """This machine's prefixes for the paths that the farm lists."""


def default_data_folder() -> Path:
    return platformdirs.user_data_path("cuefarm", appauthor=False)


def load_config(
    address: str | None = None, token: str | None = None, path: Path | None = None
) -> Config:
    """Arguments override the environment, which overrides the file."""
    for name, value in (("address", address), ("token", token)):
        check_text(value or "", name)
    given = {key: os.environ.get(f"CUEFARM_{key.upper()}", "").strip() for key in _KEYS}
    given |= {key: value for key, value in (("address", address), ("token", token)) if value}
    given = {key: value for key, value in given.items() if value}
    values = _beneath(given, path := path or find_config_file()) | given
    if not (token := values.get("token", "").strip()):
        cause = f", since {path} has no token" if path else ""
        raise Unauthorized(
            f"No farm is configured{cause}. Start one with `cuefarm up`, or set CUEFARM_CONFIG to "
            f"the {CONFIG_NAME} that `cuefarm token create` printed."
        )
    if not re.fullmatch(r"[!-~]+", token):
        raise InvalidInput("The token holds spaces or odd characters. Copy it again.")
    return Config(_route(values), token, _path_map(values.get("map_path", "")))


def find_config_file() -> Path | None:
    if named := os.environ.get("CUEFARM_CONFIG"):
        return Path(named)
    paths = (folder / CONFIG_NAME for folder in (_own_folder(), default_data_folder()))
    return next((path for path in paths if os.access(path, os.F_OK)), None)


def read_config_file(path: Path) -> dict[str, str]:
    document = read_document(path, "Check CUEFARM_CONFIG.", "toml")
    values = {}
    for key, node in fields_of(document, _KEYS, "the configuration", "key").items():
        if isinstance(node.value, list) and key not in ("address", "map_path"):
            raise node.place.fault(f"{key} must be text, not a list. Give one value.")
        text = ",".join(texts_of(node, key))
        with blaming({}, node.place):
            if key == "address":
                parse_addresses(text)
            elif key == "tls":
                parse_flag(text, key)
            elif key == "map_path":
                _path_map(text)
        is_path = key == "authority" and _PEM not in text
        values[key] = str(path.parent / text if is_path else text)
    return values


def config_text(config: Config) -> str:
    route = config.route
    lines = [f"address = {json.dumps(str(route))}", f"token = {json.dumps(config.token)}"]
    if route.tls or not all(map(is_loopback, route.addresses)):
        lines.append(f"tls = {json.dumps(route.tls)}")
    if route.server_name:
        lines.append(f"server_name = {json.dumps(route.server_name)}")
    if rules := [f"{theirs}={ours}" for theirs, ours in config.path_map.items()]:
        lines.append(f"map_path = {json.dumps(rules, ensure_ascii=False)}")
    if route.authority:
        lines.append(f'authority = """\n{route.authority}"""')
    return "\n".join([*lines, ""])


def write_own_config(config: Config) -> Path:
    path = _own_folder() / CONFIG_NAME
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_secret(path, config_text(config).encode())
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}. Set CUEFARM_CONFIG instead.") from None
    return path


def certificates_in(text_or_path: str, field: str) -> str:
    """Returns only the certificates of a file, so that a key beside them is never handed on."""
    text = (
        text_or_path if _PEM in text_or_path else read_text(Path(text_or_path), f"Check {field}.")
    )
    blocks = re.findall(rf"{_PEM} CERTIFICATE-----.*?-----END CERTIFICATE-----", text, re.S)
    pem = "".join(f"{line.strip()}\n" for block in blocks for line in block.splitlines())
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
    except (ssl.SSLError, ValueError, TypeError):
        raise InvalidInput(f"{field} holds no sound certificate. Give one in PEM.") from None
    return pem


def _beneath(given: dict[str, str], path: Path | None) -> dict[str, str]:
    """Returns what the file has, unless it is about another farm than the one that was given in
    full.
    """
    if not {"address", "token"} <= given.keys():
        return read_config_file(path) if path else {}
    try:
        values = read_config_file(path) if path else {}
        theirs = set(parse_addresses(values.get("address", DEFAULT_ADDRESS)))
    except InvalidInput:
        return {}
    same_place = not theirs.isdisjoint(parse_addresses(given["address"]))
    return values if same_place or values.get("token") == given["token"] else {}


def _route(values: dict[str, str]) -> Route:
    addresses = parse_addresses(values.get("address", DEFAULT_ADDRESS))
    if "tls" in values:
        tls = parse_flag(values["tls"], "tls")
    else:
        tls = "authority" in values or not all(map(is_loopback, addresses))
    if not tls:
        return Route(addresses)
    authority = certificates_in(values["authority"], "authority") if "authority" in values else None
    return Route(addresses, True, authority, values.get("server_name", "").strip() or None)


def _path_map(text: str) -> dict[str, str]:
    return parse_path_map(text_list(text, "map_path"), "map_path")


def _own_folder() -> Path:
    return platformdirs.user_config_path("cuefarm", appauthor=False)
