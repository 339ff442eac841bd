"""Throwaway certificates for the control plane."""

import uuid
from pathlib import Path

import trustme


class Authority:
    """Keeps its certificate in `<name>.crt`."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._ca = folder, trustme.CA()
        self.certificate = folder / f"{name}.crt"
        self._ca.cert_pem.write_to_path(self.certificate)

    def issue(self, name: str, address: str = "client.invalid") -> tuple[Path, Path]:
        """The certificate and key of a client called `name`, or of a server at `address`."""
        issued, stem = self._ca.issue_cert(address, common_name=name), self._folder / uuid.uuid4().hex
        certificate, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
        issued.cert_chain_pems[0].write_to_path(certificate)
        issued.private_key_pem.write_to_path(key)
        return certificate, key
