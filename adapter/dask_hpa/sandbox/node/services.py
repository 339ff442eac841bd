"""Services: names and routes for the pods' network shim, and real listeners for everything else."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from dask_hpa.kube.client import Json
from dask_hpa.sandbox.forwarder import Address, Forwarder
from dask_hpa.sandbox.node.launch import port_number
from dask_hpa.sandbox.node.pod import Pod

log = logging.getLogger(__name__)


def unprivileged(port: int) -> int:
    """Where the listener for a Service's port is: only root may listen below 1024."""
    return port if port >= 1024 else port + 20000


class Services:
    def __init__(self, records: Path) -> None:
        self._records = records
        self._forwarders: dict[Address, Forwarder] = {}
        self._write({}, {})

    def serves(self, address: Address) -> bool:
        return address in self._forwarders

    async def update(self, services: Iterable[Json], pods: Iterable[Pod]) -> None:
        by_namespace = defaultdict(list)
        for pod in pods:
            if pod.ready and pod.deleted_at is None:
                by_namespace[pod.namespace].append(pod)
        names: dict[str, str] = {}
        routes: dict[Address, list[Address]] = {}
        for service in services:
            meta, spec = service["metadata"], service["spec"]
            chosen = [pod for pod in by_namespace[meta["namespace"]] if _selects(spec, pod)]
            name, ip = f"{meta['name']}.{meta['namespace']}", spec.get("clusterIP", "None")
            if ip != "None":
                names[name] = ip
                routes |= {(ip, port["port"]): _backends(port, chosen) for port in spec.get("ports", [])}
            elif chosen:
                names[name] = chosen[0].ip
        self._write(names, routes)
        await self._listen({(ip, unprivileged(port)): to for (ip, port), to in routes.items() if to})

    async def _listen(self, routes: dict[Address, list[Address]]) -> None:
        for address in self._forwarders.keys() - routes.keys():
            await self._forwarders.pop(address).lead_to([])
        for address, backends in routes.items():
            forwarder = self._forwarders.get(address) or Forwarder(address)
            try:
                await forwarder.lead_to(backends)
                self._forwarders[address] = forwarder
            except OSError as error:
                log.warning("another program holds the port of the Service at %s:%d: %s", *address, error)

    def _write(self, names: dict[str, str], routes: dict[Address, list[Address]]) -> None:
        draft = self._records.with_suffix(".new")
        by_text = {f"{ip}:{port}": backends for (ip, port), backends in routes.items()}
        draft.write_text(json.dumps({"names": names, "routes": by_text}))
        draft.replace(self._records)


def _selects(spec: Json, pod: Pod) -> bool:
    labels = pod.manifest["metadata"].get("labels", {})
    return bool(spec.get("selector")) and spec["selector"].items() <= labels.items()


def _backends(port: Json, pods: list[Pod]) -> list[Address]:
    numbers = ((pod.ip, port_number(pod.manifest["spec"]["containers"], port["targetPort"])) for pod in pods)
    return [(ip, number) for ip, number in numbers if number]
