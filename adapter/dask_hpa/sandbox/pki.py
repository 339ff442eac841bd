"""Throwaway certificates for the control plane."""

import datetime
import ipaddress
import uuid
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID


class Authority:
    """Keeps its certificate in `<name>.crt` and its key in `<name>.key`."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._key = write_key(folder / f"{name}.key")
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"sandbox-{name}")])
        self.certificate = folder / f"{name}.crt"
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        builder = x509.CertificateBuilder(subject_name=self._name, public_key=self._key.public_key())
        builder = builder.add_extension(x509.BasicConstraints(True, None), True).add_extension(usage, True)
        self._sign(builder, self._key, self.certificate)

    def issue(
        self, name: str, addresses: Sequence[str] = (), groups: Sequence[str] = ()
    ) -> tuple[Path, Path]:
        """The certificate and key of a client called `name`, or of a server at `addresses`."""
        stem = f"issued-{uuid.uuid4().hex}"
        certificate, key_file = self._folder / f"{stem}.crt", self._folder / f"{stem}.key"
        key = write_key(key_file)
        organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
        subject = x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, name)])
        usage = ExtendedKeyUsageOID.SERVER_AUTH if addresses else ExtendedKeyUsageOID.CLIENT_AUTH
        builder = x509.CertificateBuilder(subject_name=subject, public_key=key.public_key())
        builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), False)
        if addresses:
            alternatives = [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses]
            builder = builder.add_extension(x509.SubjectAlternativeName(alternatives), False)
        self._sign(builder, key, certificate)
        return certificate, key_file

    def _sign(self, builder: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey, file: Path) -> None:
        now = datetime.datetime.now(datetime.UTC)
        certificate = (
            builder.issuer_name(self._name)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(hours=1))
            .not_valid_after(now + datetime.timedelta(days=365))
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False)
            .sign(self._key, hashes.SHA256())
        )
        file.write_bytes(certificate.public_bytes(serialization.Encoding.PEM))


def write_key(file: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    form = serialization.PrivateFormat.TraditionalOpenSSL
    file.write_bytes(key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()))
    return key
