"""The certificate that the dispatcher shows: the studio's, or one from an authority of its own."""

import ipaddress
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cuefarm.client.config import certificates_in
from cuefarm.errors import InvalidInput
from cuefarm.system.files import write_secret

_SERVER_NAME = "cuefarm-dispatcher"
"""Our authority signs for nothing else, so clients may reach it by any name or number."""
# No host's clock can be wrong enough, and no farm stops one night because a date has come.
_VALID = datetime(1970, 1, 2, tzinfo=UTC), datetime(2199, 1, 1, tzinfo=UTC)
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True, slots=True)
class Certificate:
    """The files of a server's certificate, and the authority that clients must trust for it."""

    chain: Path
    key: Path
    authority: str | None
    server_name: str | None = None

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.chain, self.key, password="")
        return context


def studio_certificate(chain: Path, key: Path, authority: Path | None) -> Certificate:
    trusted = certificates_in(str(authority), "--tls-ca") if authority else None
    certificate = Certificate(chain, key, trusted)
    try:
        certificate.context()
    except OSError as error:
        cause = "they are no pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise InvalidInput(
            f"Cannot use {chain} and {key}: {cause}. Give a certificate and its key, in PEM and "
            "with no passphrase."
        ) from None
    return certificate


def own_certificate(folder: Path, hosts: Iterable[str]) -> Certificate:
    """Issues a certificate under the farm's own authority, which is made once.

    `hosts` are named too, for programs that check an address.
    """
    folder.mkdir(mode=0o700, exist_ok=True)
    if not (secret := folder / "authority.key").exists():
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"Cuefarm authority {x509.random_serial_number():x}")
        draft = _draft(name, name, key, key).add_extension(x509.BasicConstraints(True, 0), True)
        usage = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
        write_secret(secret, _bundle(draft.add_extension(usage, True), key, key))
    try:
        authority = x509.load_pem_x509_certificate(secret.read_bytes())
        signer = serialization.load_pem_private_key(secret.read_bytes(), None)
    except ValueError:
        raise InvalidInput(
            f"{secret} is damaged. Restore it, or delete it and give out new configurations."
        ) from None
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    names = x509.SubjectAlternativeName(map(_host, dict.fromkeys([_SERVER_NAME, *hosts])))
    draft = _draft(_name(_SERVER_NAME), authority.subject, key, signer).add_extension(names, False)
    write_secret(own := folder / "dispatcher.key", _bundle(draft, key, signer))
    (folder / "authority.crt").write_bytes(public := authority.public_bytes(_PEM))
    return Certificate(own, own, public.decode(), _SERVER_NAME)


def _draft(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    draft = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, *_VALID)
    draft = draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    signed_by = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    return draft.add_extension(signed_by, False)


def _bundle(
    draft: x509.CertificateBuilder,
    key: ec.EllipticCurvePrivateKey,
    signer: ec.EllipticCurvePrivateKey,
) -> bytes:
    """Signs a certificate and joins it to its key, so that no crash can leave one without the
    other.
    """
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return draft.sign(signer, hashes.SHA256()).public_bytes(_PEM) + key.private_bytes(_PEM, *plain)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name.strip("[]")))
    except ValueError:
        return x509.DNSName(name)
