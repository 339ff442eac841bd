"""One pod on the node: runs its containers, reports its status, and removes it once they have stopped."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dask_hpa.kube.client import Json, Kube, KubeError, path
from dask_hpa.sandbox.addresses import Addresses
from dask_hpa.sandbox.node import START_DELAY
from dask_hpa.sandbox.node.container import Container, timestamp
from dask_hpa.sandbox.node.image import Image
from dask_hpa.sandbox.node.launch import Launch
from dask_hpa.sandbox.processes import Processes


@dataclass(frozen=True)
class Machine:
    """What the node's pods share."""

    folder: Path
    addresses: Addresses
    processes: Processes
    image: Image
    launch: type[Launch]


class Pod:
    """Kept after its deletion, as a record. Times are on `time.time()`."""

    def __init__(self, manifest: Json, kube: Kube, machine: Machine, changed: Callable[[], None]) -> None:
        self.manifest, self._kube, self._machine, self._tell_node = manifest, kube, machine, changed
        meta = manifest["metadata"]
        self.name: str = meta["name"]
        self.namespace: str = meta["namespace"]
        self.uid: str = meta["uid"]
        self.ip = machine.addresses.next_pod()
        self.created_at = time.time()
        self.deleted_at: float | None = None
        self.ended_at: float | None = None

        self.folder = machine.folder / "pods" / self.namespace / f"{self.name[:200]}-{self.uid[:8]}"
        (self.folder / "tmp").mkdir(parents=True)
        self.containers: list[Container] = []
        for spec in manifest["spec"]["containers"]:
            launch = machine.launch(
                kube, machine.processes, machine.image, manifest, spec, self.folder, self.ip
            )
            self.containers.append(Container(launch, self._changed))
        self._url = path("v1", "pods", self.namespace, self.name)
        self._deadline = math.inf
        self._deleted, self._dirty = asyncio.Event(), asyncio.Event()
        self._started_at = timestamp()
        self._readiness = (False, self._started_at)

    @property
    def ready(self) -> bool:
        return all(container.ready for container in self.containers)

    @property
    def started(self) -> bool:
        return all(container.process for container in self.containers)

    def output(self) -> str:
        return "".join(c.log.read_text(errors="replace") for c in self.containers if c.log.exists())

    def signal(self, number: int) -> None:
        """To all its processes: SIGKILL is a crash, SIGSTOP a hang, and SIGCONT the hang's end."""
        for container in self.containers:
            if container.process and container.process.poll() is None:
                container.process.signal_all(number)

    def update(self, manifest: Json, gone: bool = False) -> None:
        self.manifest, meta = manifest, manifest["metadata"]
        if gone or meta["deletionTimestamp"]:
            if self.deleted_at is None:
                self.deleted_at = time.time()
            grace = 0 if gone else meta["deletionGracePeriodSeconds"]
            self._deadline = min(self._deadline, time.monotonic() + grace)
            self._deleted.set()
        self._tell_node()

    async def live(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            background = [tasks.create_task(self._report()), tasks.create_task(self._run())]
            await self._deleted.wait()
            await asyncio.gather(*map(self._stop, self.containers))
            for task in background:
                task.cancel()
        self.ended_at = time.time()
        self._tell_node()
        await self._insist("DELETE", self._url, {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}})

    async def _stop(self, container: Container) -> None:
        if await container.stop(lambda: self._deadline):
            pod = {"kind": "Pod", "namespace": self.namespace, "name": self.name, "uid": self.uid}
            event = {
                "metadata": {"generateName": f"{self.name}."},
                "involvedObject": pod | {"fieldPath": f"spec.containers{{{container.spec['name']}}}"},
                "type": "Warning",
                "reason": "FailedPreStopHook",
                "lastTimestamp": timestamp(),
            }
            with contextlib.suppress(KubeError):  # The namespace may be going.
                await self._kube.call("POST", path("v1", "events", self.namespace), event)

    async def _run(self) -> None:
        self._changed()
        await asyncio.sleep(float(self.manifest["metadata"].get("annotations", {}).get(START_DELAY, 0)))
        policy = self.manifest["spec"]["restartPolicy"]
        await asyncio.gather(*(container.run(policy) for container in self.containers))

    def _changed(self) -> None:
        if self.ready != self._readiness[0]:
            self._readiness = (self.ready, timestamp())
        self._dirty.set()
        self._tell_node()

    async def _report(self) -> None:
        while await self._dirty.wait():
            self._dirty.clear()
            patch = {"metadata": {"uid": self.uid}, "status": self._status()}
            await self._insist("PATCH", f"{self._url}/status", patch)

    def _status(self) -> Json:
        ready, since = self._readiness
        conditions = [
            {"type": kind, "status": "True", "lastTransitionTime": self._started_at}
            for kind in ("PodScheduled", "Initialized")
        ] + [
            {"type": kind, "status": str(ready), "lastTransitionTime": since}
            for kind in ("ContainersReady", "Ready")
        ]
        status = {
            "phase": self._phase(),
            "startTime": self._started_at,
            "hostIP": self._machine.addresses.node,
            "conditions": conditions,
            "containerStatuses": [container.status() for container in self.containers],
        }
        return status | ({"podIP": self.ip, "podIPs": [{"ip": self.ip}]} if self.started else {})

    def _phase(self) -> str:
        if all("terminated" in container.state for container in self.containers):
            failed = any(container.state["terminated"]["exitCode"] for container in self.containers)
            return "Failed" if failed else "Succeeded"
        return "Running" if self.started else "Pending"

    async def _insist(self, method: str, url: str, body: Json) -> None:
        """Outlast an API server's restart. The pod may be gone, or another may have its name."""
        while True:
            try:
                await self._kube.call(method, url, body)
                return
            except KubeError as error:
                if error.code in (404, 409) or (error.code == 422 and "metadata.uid" in str(error)):
                    return
                if error.code in (400, 422):
                    raise
            await asyncio.sleep(0.5)
