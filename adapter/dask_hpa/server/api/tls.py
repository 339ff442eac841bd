"""TLS whose certificate and trusted clients change while it serves."""

import asyncio
import logging
import ssl
import tempfile
import time
import weakref
from pathlib import Path
from typing import Any, NoReturn

log = logging.getLogger(__name__)

POLL_FILES_EVERY = 2.0


class _Switchboard(ssl.SSLContext):
    """asyncio keeps one context for a listener's life. This one hands each connection to the newest."""

    newest: ssl.SSLContext

    def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
        return self.newest.wrap_bio(*args, **kwargs)


class Tls:
    def __init__(self) -> None:
        self.context = _Switchboard(ssl.PROTOCOL_TLS_SERVER)
        self.context.newest = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # Fails every handshake.
        self._pair = b""
        self._authorities: frozenset[bytes] = frozenset()
        # The contexts that accept no client whom we have since stopped trusting.
        self._sound: weakref.WeakSet[ssl.SSLContext] = weakref.WeakSet()
        # Decoding a certificate would take a third of each request's time.
        self._peers = weakref.WeakKeyDictionary[ssl.SSLObject, tuple[dict[str, Any], int]]()

    @property
    def has_certificate(self) -> bool:
        return bool(self._pair)

    def present(self, certificate: bytes, key: bytes) -> None:
        if (pair := certificate + b"\n" + key) != self._pair:
            self._switch(pair, self._authorities)
            log.info("loaded the serving certificate")

    def trust(self, authorities: frozenset[bytes]) -> bool:
        """True when an authority was withdrawn, which outdates the open connections."""
        withdrawn = not self._authorities <= authorities
        if authorities != self._authorities:
            self._switch(self._pair, authorities)
            log.info("loaded the front proxy's authorities: %d", len(authorities))
        return withdrawn

    def client(self, connection: ssl.SSLObject | None) -> dict[str, Any] | None:
        """The peer's certificate, if it was verified and would be again."""
        if connection is None or connection.context not in self._sound:
            return None
        if connection not in self._peers and (certificate := connection.getpeercert()):
            self._peers[connection] = certificate, ssl.cert_time_to_seconds(str(certificate["notAfter"]))
        certificate, ends = self._peers.get(connection, (None, 0))
        return certificate if time.time() <= ends else None

    def _switch(self, pair: bytes, authorities: frozenset[bytes]) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        if pair:
            with tempfile.NamedTemporaryFile() as file:  # `ssl` loads keys from files only.
                file.write(pair)
                file.flush()
                context.load_cert_chain(file.name, password="")
        if authorities:
            context.load_verify_locations(cadata=b"".join(authorities).decode())
            context.verify_mode = ssl.CERT_OPTIONAL  # KEDA has no certificate.
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # The authority may be an intermediate.
        if not self._authorities <= authorities:
            self._sound.clear()
        self._sound.add(context)
        self.context.newest, self._pair, self._authorities = context, pair, authorities


async def follow_files(tls: Tls, folder: Path) -> NoReturn:
    """A pair that is missing, or half replaced, leaves the last good one in service."""
    complaint = ""
    while True:
        try:
            tls.present((folder / "tls.crt").read_bytes(), (folder / "tls.key").read_bytes())
            complaint = ""
        except OSError as error:
            if str(error) != complaint:
                complaint = str(error)
                log.warning("%s needs a PEM tls.crt and its unencrypted tls.key: %s", folder, complaint)
        await asyncio.sleep(POLL_FILES_EVERY)
