"""Registers the node, and follows its pods and the cluster's Services."""

import asyncio
import logging
from pathlib import Path

from msgspec import to_builtins

from dask_hpa.kube import wire
from dask_hpa.kube.client import Json, connect
from dask_hpa.kube.index import Index
from dask_hpa.kube.watch import Watch
from dask_hpa.sandbox.node import NAME
from dask_hpa.sandbox.node.pod import Machine, Pod
from dask_hpa.sandbox.node.services import Services

log = logging.getLogger(__name__)

CAPACITY = {"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "4Ti", "pods": "10k", "nvidia.com/gpu": "64"}


class _Meta(wire.Meta):
    deletion_grace_period_seconds: int = 0


class _Whole(wire.Object):
    metadata: _Meta
    spec: Json


class Node:
    def __init__(self, machine: Machine, services: Services) -> None:
        self.machine, self.services = machine, services
        self._pods: dict[str, Pod] = {}
        self._changed = asyncio.Event()

    def pods(self, namespace: str | None = None) -> list[Pod]:
        """Every pod that this node was ever given, oldest first."""
        return [pod for pod in list(self._pods.values()) if namespace in (None, pod.namespace)]

    def pod(self, namespace: str, name: str) -> Pod:
        return {pod.name: pod for pod in self.pods(namespace)}[name]

    def manifest(self) -> Json:
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": NAME}
        status = {
            "capacity": CAPACITY,
            "allocatable": CAPACITY,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": self.machine.addresses.node}],
        }
        return {"metadata": {"name": NAME, "labels": labels}, "status": status}

    async def run(self, kubeconfig: Path) -> None:
        async with connect(str(kubeconfig)) as kube, asyncio.TaskGroup() as tasks:

            def put_pod(source: _Whole) -> None:
                uid, manifest = source.metadata.uid, to_builtins(source)
                if uid not in self._pods:
                    self._pods[uid] = Pod(manifest, kube, self.machine, self._changed.set)
                    tasks.create_task(_live(self._pods[uid]))
                self._pods[uid].update(manifest)

            services: Index[None, Json] = Index(lambda _: self._changed.set())

            def put_service(source: _Whole) -> None:
                services.put(source.metadata.uid, None, to_builtins(source))

            for watch in (
                Watch(kube, "/api/v1/pods", _Whole, put_pod, self._drop_pod, fields=f"spec.nodeName={NAME}"),
                Watch(kube, "/api/v1/services", _Whole, put_service, services.drop),
            ):
                tasks.create_task(watch.run())
            while await self._changed.wait():
                self._changed.clear()
                await self.services.update(services[None].values(), self.pods())
                await asyncio.sleep(0.05)

    def _drop_pod(self, uid: str) -> None:
        if pod := self._pods.get(uid):
            pod.update(pod.manifest, gone=True)


async def _live(pod: Pod) -> None:
    try:
        await pod.live()
    except Exception:  # One odd manifest must not stop the node.
        log.exception("the stand-in node can't run pod %s/%s", pod.namespace, pod.name)
