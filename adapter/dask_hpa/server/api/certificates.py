"""Keeps the adapter's certificate in its Secret, and its CA in its APIServices.

A rotation has three steps, with an overlap between them: trust the next CA, serve its certificate, drop
the old CA. The Secret says which step is due and every write names a resourceVersion, so replicas need
no leader.
"""

import base64
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from dask_hpa.kube.client import Json, Kube, KubeError, path
from dask_hpa.kube.follow import follow
from dask_hpa.server.api import pki, routes

log = logging.getLogger(__name__)

# As long as a cluster's own CA, since KEDA and some scrapers are given a copy of ours by hand.
LIFETIME = timedelta(days=3650)
RENEW_BEFORE = timedelta(days=400)
OVERLAP = 120.0  # Twice the longest that a replica takes to notice a change.

API_SERVICES = [
    path("apiregistration.k8s.io/v1", "apiservices", name=f"{version}.{group}")
    for group, versions in routes.VERSIONS.items()
    for version in versions
]


class Certificates:
    """`install` is told the certificate and key to serve, as PEM."""

    def __init__(
        self, kube: Kube, namespace: str, name: str, install: Callable[[bytes, bytes], None]
    ) -> None:
        self._kube, self._install = kube, install
        self._service = (namespace, name)
        self._host = f"{name}.{namespace}.svc"
        self._secret = path("v1", "secrets", namespace, f"{name}-tls")
        # The Secret's content when our APIServices were last in step with it, and since when.
        self._published: tuple[Json, float] = ({}, 0.0)

    async def run(self) -> NoReturn:
        await follow(self._kube, [self._secret, *API_SERVICES], "keep the serving certificate", self.step)

    async def step(self) -> float | None:
        secret = await self._kube.find(self._secret)
        if secret is None:
            raise ValueError(f"{self._secret} is missing; run `helm upgrade` to create it again")
        stored = secret.get("data") or {}
        data = self._advance(stored)
        if data != stored:
            await self._kube.call("PUT", self._secret, secret | {"data": data})
            log.info("%s", _describe(stored, data))
        self._install(_decode(data, "tls.crt"), _decode(data, "tls.key"))
        await self._publish(data)
        rotating = _decode(data, "ca.crt").count(b"BEGIN CERTIFICATE") > 1
        return OVERLAP / 4 if rotating else None

    def _advance(self, stored: Json) -> Json:
        now, bundle = datetime.now(UTC), _decode(stored, "ca.crt")
        current, upcoming = (
            pki.load(_decode(stored, f"{slot}.crt"), _decode(stored, f"{slot}.key"), bundle, self._host, now)
            for slot in ("tls", "next")
        )
        settled = self._published[0] == stored and time.monotonic() - self._published[1] >= OVERLAP
        if current is None:
            current = upcoming or pki.issue(self._host, now, LIFETIME)
            return _encode(current, None, current.authority)
        if upcoming:
            return _encode(upcoming, None, bundle) if settled else stored
        if current.expires - now < RENEW_BEFORE:
            upcoming = pki.issue(self._host, now, LIFETIME)
            return _encode(current, upcoming, current.authority + upcoming.authority)
        return _encode(current, None, current.authority) if settled else stored

    async def _publish(self, data: Json) -> None:
        failure = None
        for api_service in API_SERVICES:
            try:
                await self._publish_to(api_service, data["ca.crt"])
            except KubeError as error:
                failure = error
        if failure:
            self._published = ({}, 0.0)
            raise failure
        if self._published[0] != data:
            self._published = (data, time.monotonic())

    async def _publish_to(self, api_service: str, bundle: str) -> None:
        found = await self._kube.find(api_service)
        if found is None:
            return
        spec, metadata = found["spec"], found["metadata"]
        service = spec.get("service") or {}
        if (service.get("namespace"), service.get("name")) != self._service or spec.get("caBundle") == bundle:
            return
        # The version makes sure that it is still ours when the patch lands.
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "spec": {"caBundle": bundle}}
        await self._kube.call("PATCH", api_service, patch)
        log.info("set the caBundle of APIService %s", metadata["name"])


def _decode(data: Json, key: str) -> bytes:
    return base64.b64decode(data.get(key) or "")


def _encode(current: pki.Credential, upcoming: pki.Credential | None, bundle: bytes) -> Json:
    files = {"ca.crt": bundle, "tls.crt": current.certificate, "tls.key": current.key}
    if upcoming:
        files |= {"next.crt": upcoming.certificate, "next.key": upcoming.key}
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


def _describe(old: Json, new: Json) -> str:
    if "next.crt" in new:
        return "certificate rotation: the next CA is trusted beside the present one"
    if new["tls.crt"] == old.get("next.crt"):
        return "certificate rotation: the next certificate is in use"
    if new["tls.crt"] == old.get("tls.crt"):
        return "certificate rotation: the old CA is no longer trusted"
    return "issued a CA and a serving certificate, since the Secret held none that is usable"
