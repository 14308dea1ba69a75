"""The way to a farm: its dispatchers' addresses, and how to know that it is they who answer."""

import ipaddress
import re
from dataclasses import dataclass

from cuefarm.errors import InvalidInput
from cuefarm.values.checks import text_list

DEFAULT_PORT = 8450
DEFAULT_HTTP_PORT = 8451
DEFAULT_ADDRESS = f"127.0.0.1:{DEFAULT_PORT}"

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Route:
    """How to reach a farm: its dispatchers' addresses, and what their certificates must show."""

    addresses: tuple[str, ...]
    tls: bool = False
    authority: str | None = None
    """Certificates in PEM. Without them, the public authorities are trusted."""
    server_name: str | None = None
    """What a dispatcher's certificate must name, if not its address."""

    def __str__(self) -> str:
        return ",".join(self.addresses)


def parse_addresses(text: str, default_port: int = DEFAULT_PORT) -> tuple[str, ...]:
    parts = (split_address(each, default_port) for each in text_list(text, "address") or [text])
    return tuple(dict.fromkeys(f"{host}:{port}" for host, port in parts))


def split_address(address: str, default_port: int = DEFAULT_PORT) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(address.strip())
    if not match or int(match[2] or 0) > 65535:
        raise InvalidInput(f"address {address!r} is not valid. Write it like {DEFAULT_ADDRESS}.")
    return match[1], int(match[2] or default_port)


def is_loopback(address: str) -> bool:
    """Returns whether an address is spelt as loopback.

    Any other name could be made to point elsewhere.
    """
    host = split_address(address)[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
