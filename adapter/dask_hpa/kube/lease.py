"""Elects the one replica that writes. Only local clocks are compared, so skew between nodes is harmless."""

import asyncio
import contextlib
import logging
import time
from datetime import UTC, datetime

from dask_hpa.kube.client import Json, Kube, KubeError, path

log = logging.getLogger(__name__)

API = "coordination.k8s.io/v1"
DURATION = 13  # Others take a Lease that they have seen unchanged for this long.
GOOD_FOR = 9.0  # The holder stops writing well before that.
RENEW_EVERY = 2.0
POLL_EVERY = 1.0
CALL_TIMEOUT = 4.0  # Leaves time for a second try within GOOD_FOR.


class Lease:
    def __init__(self, kube: Kube, namespace: str, name: str, identity: str) -> None:
        self._kube, self._identity = kube, identity
        self._path = path(API, "leases", namespace, name)
        self._blank: Json = {"apiVersion": API, "kind": "Lease", "metadata": {"name": name}}
        self._good_until = float("-inf")
        self._written: Json | None = None  # Our last write, which saves a read before the next.
        self._seen: tuple[Json, float] = ({}, time.monotonic())  # The last spec read, and since when.

    @property
    def held(self) -> bool:
        return time.monotonic() < self._good_until

    async def run(self) -> None:
        leading, complaint = False, ""
        try:
            while True:
                try:
                    async with asyncio.timeout(CALL_TIMEOUT):
                        await self._claim()
                    complaint = ""
                except (KubeError, TimeoutError) as error:
                    cause = str(error) or "no answer from the Kubernetes API"
                    if cause != complaint and getattr(error, "code", 0) != 409:
                        complaint = cause
                        log.warning("can't claim %s: %s", self._path, cause)
                if leading != self.held:
                    leading = self.held
                    log.info("this replica %s", "leads, and writes" if leading else "no longer leads")
                await asyncio.sleep(RENEW_EVERY if self._written else POLL_EVERY)
        finally:
            self._good_until = float("-inf")
            with contextlib.suppress(KubeError, TimeoutError):  # Then it expires.
                async with asyncio.timeout(CALL_TIMEOUT):
                    await self._release()

    async def _claim(self) -> None:
        written, self._written = self._written, None
        lease = written or await self._kube.find(self._path)
        # Someone who held a deleted Lease may not know yet, so its absence frees nothing at once.
        spec = (lease.get("spec") or {}) if lease else self._seen[0]
        started, stamp = time.monotonic(), _stamp()
        if spec != self._seen[0]:
            self._seen = (spec, started)
        holder = spec.get("holderIdentity")
        if holder != self._identity:
            self._good_until = float("-inf")
            if holder and started - self._seen[1] < spec.get("leaseDurationSeconds", DURATION):
                return
            spec = {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {"holderIdentity": self._identity, "leaseDurationSeconds": DURATION, "renewTime": stamp}
        # A PUT also creates a missing Lease, under a right that names it, which a POST can't.
        self._written = await self._kube.call("PUT", self._path, (lease or self._blank) | {"spec": spec})
        self._good_until = started + GOOD_FOR

    async def _release(self) -> None:
        for _ in range(2):  # A renewal that was cancelled in flight may land between the read and the write.
            lease = await self._kube.get(self._path)
            spec = lease.get("spec") or {}
            if spec.get("holderIdentity") != self._identity:
                return
            with contextlib.suppress(KubeError):
                await self._kube.call("PUT", self._path, lease | {"spec": spec | {"holderIdentity": ""}})
                return


def _stamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
