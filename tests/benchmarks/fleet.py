"""Worker groups whose pods are only objects, and whose schedulers are replayed."""

import asyncio
import contextlib
import itertools
import json
import random
import ssl
import sys
from dataclasses import dataclass, field

import aiohttp
import msgspec

from dask_hpa import names
from dask_hpa.attach.pace import DEFAULT_PREFERENCE
from dask_hpa.kube.client import MERGE_PATCH, path
from dask_hpa.sandbox.rest import ApiError
from tests.benchmarks import objects, replay
from tests.e2e.support import manifests

AT_ONCE = 8


@dataclass
class Group:
    namespace: str
    name: str
    script: replay.Script
    address: str = ""  # Its scheduler's.
    replica_set: dict = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)  # The paths of its objects, other than pods.

    @property
    def scheduler(self):
        return f"{self.name}-scheduler"


@contextlib.asynccontextmanager
async def open_fleet(sandbox):
    host, port = sandbox.addresses.node, sandbox.addresses.free_port()
    process = sandbox.spawn(f"replay-{port}", [sys.executable, replay.__file__, host, str(port)])
    tls = ssl.create_default_context(cafile=sandbox.control_plane.authority.certificate)
    try:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=tls)) as session:
            fleet = Fleet(sandbox, session, f"http://{host}:{port}")
            if not sandbox.find("node", objects.NODE):
                await fleet.create(None, objects.node())
            while True:
                process.check()
                with contextlib.suppress(aiohttp.ClientConnectorError):
                    await fleet.longest_gap()
                    break
                await asyncio.sleep(0.2)
            yield fleet
    finally:
        process.kill()


async def each(jobs):
    """Await them a few at a time, and give their results in order."""
    numbered, results = enumerate(jobs), {}

    async def work():
        for number, job in numbered:
            results[number] = await job

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    return [results[number] for number in sorted(results)]


class Fleet:
    def __init__(self, sandbox, session, replay_url):
        self.sandbox, self._session, self._replay_url = sandbox, session, replay_url
        self._token = json.loads(sandbox.kubeconfig.read_text())["users"][0]["user"]["token"]
        self._serials = itertools.count()

    async def call(self, method, url, body=None, manager="kube-controller-manager"):
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": manager}
        headers["Content-Type"] = MERGE_PATCH if method == "PATCH" else "application/json"
        data = None if body is None else msgspec.json.encode(body)
        address = self.sandbox.control_plane.url + url
        async with self._session.request(method, address, data=data, headers=headers) as reply:
            content = msgspec.json.decode(await reply.read())
        if not reply.ok:
            raise ApiError(f"{method} {url}: {content['message']}", reply.status)
        return content

    async def create(self, namespace, item):
        return await self.call("POST", path(item["apiVersion"], f"{item['kind'].lower()}s", namespace), item)

    async def set_status(self, item, status):
        await self.call("PATCH", f"{path_of(item)}/status", {"status": status}, manager="kubelet")

    async def run_pod(self, pod, address=None):
        """What a kubelet would report. Gives the pod's address."""
        address = address or self.sandbox.addresses.next_pod()
        await self.set_status(pod, objects.running(pod, address))
        return address

    async def delete_pod(self, namespace, name):
        await self.call("DELETE", path("v1", "pods", namespace, name), {"gracePeriodSeconds": 0})

    async def play(self, scripts):
        async with self._session.put(self._replay_url, data=msgspec.json.encode(scripts)) as reply:
            reply.raise_for_status()

    async def update(self, *groups):
        await self.play({group.address: group.script for group in groups})

    async def longest_gap(self):
        """The longest that any scheduler went unread, since the last call."""
        async with self._session.get(self._replay_url) as reply:
            return await reply.json()

    async def add_scheduler(self, group):
        service = await self.create(group.namespace, objects.scheduler(group.scheduler)[1])
        group.parts.append(path_of(service))
        await self._start_scheduler(group)

    async def move_scheduler(self, group):
        """A new pod, with a new address and a new id."""
        await self._stop_scheduler(group)
        await self._start_scheduler(group)

    async def _start_scheduler(self, group):
        group.address = self.sandbox.addresses.next_pod()
        await self.update(group)
        pod = await self.create(group.namespace, objects.scheduler(group.scheduler)[0])
        await self.run_pod(pod, group.address)

    async def _stop_scheduler(self, group):
        await self.play({group.address: None})
        await self.delete_pod(group.namespace, group.scheduler)

    async def add(self, namespace, size, *, shrinking=False):
        """A group with a scheduler of its own, written out as controllers would: for a bare sandbox.

        It is at its maximum with a backlog, or half idle and waiting out its window, or of size 0 and asleep.
        """
        script = replay.Script(busy=size // 2) if shrinking else replay.Script(busy=size, backlog=500 * size)
        group = Group(namespace, f"workers-{next(self._serials)}", script)
        await self.add_scheduler(group)
        deployment = objects.deployment(group.name, group.scheduler, size)
        notes = {names.PREFER: DEFAULT_PREFERENCE} | ({} if size else {names.SCALE_TO_ZERO: "true"})
        deployment["metadata"].setdefault("annotations", {}).update(notes)
        owner = await self.create(namespace, deployment)
        if size:
            await self.set_status(owner, objects.available(size))
        group.replica_set = await self.create(namespace, objects.replica_set(owner))
        hpa = await self.create(namespace, manifests.hpa(group.name, maximum=size or 10, window=300)[0])
        await self.set_status(hpa, objects.active(size))
        group.parts += map(path_of, (owner, group.replica_set, hpa))
        for _ in range(size):
            await self._add_pod(group)
        await self.update(group)
        return group

    async def size_of(self, group):
        deployment = await self.call("GET", path("apps/v1", "deployments", group.namespace, group.name))
        return deployment["spec"]["replicas"]

    async def remove(self, group):
        for url in group.parts:
            await self.call("DELETE", url)
        for name in group.script.pods:
            await self.delete_pod(group.namespace, name)
        await self._stop_scheduler(group)

    async def replace_pod(self, group):
        name = random.choice(list(group.script.pods))
        await self.call("DELETE", path("v1", "pods", group.namespace, name))
        await self._add_pod(group)
        del group.script.pods[name]
        await self.update(group)
        await self.delete_pod(group.namespace, name)

    async def _add_pod(self, group):
        wish = objects.worker_pod(group.replica_set, f"{next(self._serials):05x}")
        pod = await self.create(group.namespace, wish)
        group.script.pods[pod["metadata"]["name"]] = await self.run_pod(pod)


def path_of(item):
    meta = item["metadata"]
    return path(item["apiVersion"], f"{item['kind'].lower()}s", meta["namespace"], meta["name"])
