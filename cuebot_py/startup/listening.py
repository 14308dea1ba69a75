"""Where the server listens, and under which certificate."""

import ipaddress
import logging
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import grpc

from cuebot_py.startup.settings import Settings
from cuebot_py.startup.tls import Certificate, own_certificate, studio_certificate
from cuefarm.errors import Error, InvalidInput
from cuefarm.model.route import Route, parse_addresses, split_address

_ANY_ADDRESS = ("0.0.0.0", "[::]")
_PAGE_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", re.ASCII)

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """An address that the server listens on, and the certificate that it shows there."""

    host: str
    port: int
    is_loopback: bool
    certificate: Certificate | None

    @property
    def public_host(self) -> str:
        return _public(self.host)


def endpoint(settings: Settings, address: str, option: str, default_port: int) -> Endpoint:
    host, port, is_loopback = free_address(address, option, default_port)
    certificate = None
    if settings.tls_cert and settings.tls_key:
        certificate = studio_certificate(settings.tls_cert, settings.tls_key, settings.tls_ca)
    elif not (is_loopback or settings.plaintext):
        advertised = parse_addresses(settings.advertise) if settings.advertise else ()
        names = [_public(host), *(split_address(each)[0] for each in advertised)]
        certificate = own_certificate(settings.data / "tls", names)
    if not (is_loopback or certificate):
        _log.warning("Traffic is not encrypted: whoever can read it can run commands on the farm.")
    return Endpoint(host, port, is_loopback, certificate)


def free_address(address: str, option: str, default_port: int) -> tuple[str, int, bool]:
    """Returns the host, the port, and whether that is loopback."""
    host, port = split_address(address, default_port)
    if host.isdigit():
        raise InvalidInput(f"{option} {address} names no host. Write it like 127.0.0.1:{host}.")
    return host, port, _check_port(host, port, option)


def check_tls_options(settings: Settings) -> None:
    if bool(settings.tls_cert) != bool(settings.tls_key):
        raise InvalidInput("--tls-cert and --tls-key go together. Give both.")
    if settings.tls_ca and not settings.tls_cert:
        raise InvalidInput("--tls-ca is the authority behind --tls-cert. Give that too.")
    if settings.plaintext and settings.tls_cert:
        raise InvalidInput("--plaintext would leave --tls-cert unused. Drop one.")
    if settings.advertise:
        parse_addresses(settings.advertise)


def check_http_url(settings: Settings) -> None:
    if settings.http_url and not settings.http:
        raise InvalidInput("--http-url is the address of the page that --http serves. Give both.")
    if settings.http_url and not _PAGE_URL.fullmatch(settings.http_url):
        raise InvalidInput(
            f"--http-url {settings.http_url!r} is not valid. Write it like https://farm.example.com."
        )


def page_address(settings: Settings, at: Endpoint, port: int) -> str:
    """Returns the address at which people reach the page, which ends with a slash."""
    if settings.http_url:
        return settings.http_url.rstrip("/") + "/"
    host = at.public_host
    if settings.advertise and not at.is_loopback:
        host = split_address(parse_addresses(settings.advertise)[0])[0]
    return f"{'https' if at.certificate else 'http'}://{host}:{port}/"


def listen(server: grpc.aio.Server, at: Endpoint, advertise: str | None) -> Route:
    """Returns the way to this dispatcher."""
    address, own = f"{at.host}:{at.port}", at.certificate
    if own:
        pair = own.key.read_bytes(), own.chain.read_bytes()
        port = server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    else:
        port = server.add_insecure_port(address)
    addresses = parse_addresses(advertise or at.public_host, port)
    if at.host in _ANY_ADDRESS and not advertise:
        _log.info(
            "Hosts will look for it as %s. If they know it by another name, give --advertise.",
            at.public_host,
        )
    return Route(addresses, True, own.authority, own.server_name) if own else Route(addresses)


def open_sockets(at: Endpoint, option: str) -> list[socket.socket]:
    """Listens on each address that the endpoint's host has."""
    with _explaining_failure(at.host, at.port, option):
        places = socket.getaddrinfo(at.host.strip("[]"), at.port, type=socket.SOCK_STREAM)
        sockets = [socket.create_server(places[0][4], family=places[0][0])]
    for family, *_, address in places[1:]:
        with suppress(OSError):  # such as localhost's ::1, on a machine without IPv6
            sockets.append(socket.create_server(address, family=family))
    return sockets


def _public(host: str) -> str:
    return socket.gethostname() if host in _ANY_ADDRESS else host


def _check_port(host: str, port: int, option: str) -> bool:
    """Tries the port, and returns whether the host is loopback.

    gRPC would say only that it failed to bind, and not why.
    """
    with _explaining_failure(host, port, option):
        places = socket.getaddrinfo(host.strip("[]"), port)
        socket.create_server(places[0][4], family=places[0][0]).close()
    return all(ipaddress.ip_address(place[4][0]).is_loopback for place in places)


@contextmanager
def _explaining_failure(host: str, port: int, option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", "it is no name")).partition(" (")[0]
        raise Error(f"Cannot listen on {host}:{port}: {cause}. Change {option}.") from None
