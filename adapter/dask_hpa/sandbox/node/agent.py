"""Registers the node, and follows its pods and the cluster's Services."""

import asyncio
import contextlib
import json
import logging
from collections.abc import Callable

from dask_hpa.kube.client import Json, Kube, KubeError, connect
from dask_hpa.sandbox.node import NAME
from dask_hpa.sandbox.node.launch import CAPACITY
from dask_hpa.sandbox.node.pod import Machine, Pod
from dask_hpa.sandbox.node.services import Services

log = logging.getLogger(__name__)


class Node:
    def __init__(self, machine: Machine, services: Services) -> None:
        self.machine, self.services = machine, services
        self._pods: dict[str, Pod] = {}
        self._known_services: dict[str, Json] = {}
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

    async def run(self) -> None:
        async with connect(str(self.machine.control_plane.kubeconfig)) as kube, asyncio.TaskGroup() as tasks:

            def on_pod(manifest: Json, gone: bool) -> None:
                uid = manifest["metadata"]["uid"]
                if uid not in self._pods:
                    self._pods[uid] = Pod(manifest, kube, self.machine, self._changed.set)
                    tasks.create_task(_live(self._pods[uid]))
                self._pods[uid].update(manifest, gone)

            tasks.create_task(_follow(kube, "/api/v1/pods", f"spec.nodeName={NAME}", on_pod))
            tasks.create_task(_follow(kube, "/api/v1/services", "", self._on_service))
            try:
                while await self._changed.wait():
                    self._changed.clear()
                    await self.services.update(list(self._known_services.values()), self.pods())
                    await asyncio.sleep(0.05)
            finally:
                await self.services.close()

    def _on_service(self, service: Json, gone: bool) -> None:
        self._known_services[service["metadata"]["uid"]] = service
        if gone:
            del self._known_services[service["metadata"]["uid"]]
        self._changed.set()


async def _live(pod: Pod) -> None:
    try:
        await pod.live()
    except Exception:  # One odd manifest must not stop the node.
        log.exception("the stand-in node can't run pod %s/%s", pod.namespace, pod.name)


async def _follow(kube: Kube, url: str, fields: str, handle: Callable[[Json, bool], None]) -> None:
    """List, then watch; after any break, list again."""
    known: dict[str, Json] = {}

    def see(item: Json, gone: bool) -> None:
        known[item["metadata"]["uid"]] = item
        if gone:
            del known[item["metadata"]["uid"]]
        handle(item, gone)

    while True:
        with contextlib.suppress(KubeError):
            listing = await kube.get(url, {"fieldSelector": fields})
            for uid in known.keys() - {item["metadata"]["uid"] for item in listing["items"]}:
                see(known[uid], True)
            for item in listing["items"]:
                see(item, False)
            since = listing["metadata"]["resourceVersion"]
            params = {"fieldSelector": fields, "watch": "true", "resourceVersion": since}
            async with kube.stream("GET", url, params=params, timeout=3600) as reply:
                pending = b""
                async for chunk in reply.aiter_bytes():
                    *lines, pending = (pending + chunk).split(b"\n")
                    for event in map(json.loads, lines):
                        if event["type"] != "ERROR":
                            see(event["object"], event["type"] == "DELETED")
        await asyncio.sleep(0.25)
