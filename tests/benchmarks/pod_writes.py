"""How often the adapter writes to a pod: `python -m tests.benchmarks.pod_writes`. Exits 1 on a miss.

The HPA, Deployment and ReplicaSet controllers are real, and the API server's audit log does the counting.
Schedulers are replayed, with short tasks that hop between the workers at every reading.
"""

import asyncio
import contextlib
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from dask_hpa import names
from dask_hpa.kube.client import path
from dask_hpa.sandbox.adapter import NAMESPACE, RELEASE
from dask_hpa.sandbox.rest import ApiError
from tests.benchmarks import meters, objects
from tests.benchmarks.fleet import Group, each, open_fleet
from tests.benchmarks.replay import Script
from tests.e2e.support import manifests
from tests.e2e.support.cluster import Adapter, Sandbox

GROUPS, LOW, HIGH = 5, 2, 40
WINDOW, STEADY = 30, 30
TEAM = "team"
AUDIT = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Metadata",
            "users": [f"system:serviceaccount:{NAMESPACE}:{RELEASE}"],
            "verbs": ["create", "update", "patch", "delete"],
            "resources": [{"group": "", "resources": ["pods", "pods/*"]}],
        }
    ],
}


class Wave:
    def __init__(self, fleet, audit_log):
        self._fleet, self._audit_log = fleet, audit_log
        self._groups = [Group(TEAM, f"workers-{n}", Script(busy=1)) for n in range(GROUPS)]
        self.gone = set()

    async def build(self):
        for group in self._groups:
            await self._fleet.add_scheduler(group)
            await self._fleet.create(TEAM, objects.deployment(group.name, group.scheduler, LOW))
            await self._fleet.create(
                TEAM, *manifests.hpa(group.name, minimum=LOW, maximum=HIGH, window=WINDOW)
            )

    async def kubelet(self):
        """Starts and ends pods, and has their workers join and leave."""
        listed = await self._fleet.call(
            "GET", f"{path('v1', 'pods', TEAM)}?labelSelector={names.SCHEDULER_LABEL}"
        )
        await each(self._tend(pod | {"apiVersion": "v1", "kind": "Pod"}) for pod in listed["items"])
        await self._fleet.update(*self._groups)

    async def _tend(self, pod):
        meta = pod["metadata"]
        joined = next(group for group in self._groups if group.name == meta["labels"]["app"]).script.pods
        with contextlib.suppress(ApiError):  # The next round tries again.
            if "deletionTimestamp" in meta:
                joined.pop(meta["name"], None)
                self.gone.add(meta["name"])
                await self._fleet.delete_pod(TEAM, meta["name"])
            elif pod["status"]["phase"] == "Pending":
                joined[meta["name"]] = await self._fleet.run_pod(pod)

    def writes(self):
        lines = self._audit_log.read_text().splitlines() if self._audit_log.exists() else []
        return Counter(json.loads(line)["objectRef"]["name"] for line in lines)

    async def ebb(self, busy):
        """A step of the fall, in which the HPA removes some pods and the tasks hop among the rest."""
        for group in self._groups:
            group.script.busy, group.script.backlog = busy, 0

        async def fallen():
            return all(len(group.script.pods) <= 1.2 * busy for group in self._groups)

        await meters.until(fallen, f"about {busy} pods in every group")

    async def settle(self, size, *, busy, backlog):
        """Set the work, and wait for `size` workers in every group. Gives the writes while it stays."""
        for group in self._groups:
            group.script.busy, group.script.backlog = busy, backlog

        async def sized():
            return all(len(group.script.pods) == size for group in self._groups)

        await meters.until(sized, f"{size} pods in every group")
        await asyncio.sleep(5)  # Those already decided.
        before = self.writes().total()
        await asyncio.sleep(STEADY)
        assert await sized(), "the size did not stay"
        return self.writes().total() - before


async def main():
    print(
        f"{GROUPS} groups that rise from {LOW} to {HIGH} pods and fall in three steps, two replicas",
        flush=True,
    )
    verdicts = meters.Verdicts()
    with tempfile.TemporaryDirectory() as folder:
        policy, log = Path(folder, "policy.json"), Path(folder, "audit.log")
        policy.write_text(json.dumps(AUDIT))
        with Sandbox(
            api_server_flags=[f"--audit-policy-file={policy}", f"--audit-log-path={log}"]
        ) as sandbox:
            adapter = Adapter(sandbox)
            adapter.install()
            for _ in range(2):
                adapter.start()
            sandbox.create_namespace(TEAM)
            async with open_fleet(sandbox) as fleet:
                wave = Wave(fleet, log)
                await wave.build()
                async with meters.repeating((1, wave.kubelet)):
                    steady = await wave.settle(HIGH, busy=HIGH, backlog=100_000)
                    for busy in (HIGH // 2, HIGH // 4):
                        await wave.ebb(busy)
                    steady += await wave.settle(LOW, busy=1, backlog=0)
                writes = wave.writes()
    assert writes, "no pod was marked before the fall, or the audit log missed it"
    spread = ", ".join(f"{pods} pods had {n}" for n, pods in sorted(Counter(writes.values()).items()))
    meters.note(f"{writes.total()} writes for {GROUPS * HIGH} pods: {spread}")
    verdicts.at_most("pod writes in a steady state", steady, 0)
    verdicts.at_most("writes to a pod that went", max(writes.values()), 1)
    verdicts.at_most("pods that went with no mark", len(wave.gone - writes.keys()), 0)
    verdicts.at_most("writes to pods that stayed", sum(writes[name] for name in writes.keys() - wave.gone), 0)
    return verdicts.close()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
