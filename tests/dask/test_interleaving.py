"""Whatever happens in whatever order, a shrink deletes only empty pods, and no worker stays aside."""

import asyncio
import os
import random
from collections import Counter
from itertools import count

import pytest

from tests.dask.stand_in import HPA_PERIOD, KEY, Kubernetes, Replica
from tests.dask.support import Cluster, gates, held, starts, until
from tests.unit.world import pending

SECONDS = 700


class Storm:
    """Each method is one thing that can happen."""

    def __init__(self, kube, chance, schedulers):
        self.kube, self.chance, self.schedulers = kube, chance, schedulers
        self.futures, self.names, self.pins = {}, (f"task{n}" for n in count()), {}

    def start(self, **options):
        name = next(self.names)
        self.futures[name] = self.kube.cluster.client.submit(held, name, name, key=name, **options)
        return name

    async def submit(self):
        for _ in range(self.chance.randint(1, 6)):
            self.start()

    async def pin(self):
        if self.kube.workers:
            pod = self.chance.choice(sorted(self.kube.workers))
            self.pins[self.start(workers=[self.kube.workers[pod].address])] = pod

    async def finish_some(self):
        for name in self.futures:
            if self.chance.random() < 0.7:
                gates[name].set()

    async def release_some(self):
        self.futures = {n: f for n, f in self.futures.items() if not f.done() or self.chance.random() < 0.3}

    async def roll_out_or_back(self):
        if self.kube.pods.pop("new", None):
            await self.kube.resize(self.kube.size)
        elif self.kube.pods:
            self.kube.pods["new"] = pending("new", self.kube.now, owner="next", scheduled=False)

    async def change_leader(self):
        self.kube.replicas.reverse()

    async def restart_adapter(self):
        self.kube.replicas[self.chance.randrange(2)] = Replica(next(self.names))

    async def restart_scheduler(self):
        await self.finish_all()
        self.futures.clear()
        await self.kube.use(await (await self.schedulers.enter_async_context(Cluster())).start())

    async def finish_all(self):
        for name in self.futures:
            gates[name].set()

    async def happen(self, hpa_is_acting):
        """Nothing can guard against a rollout or a new scheduler between the HPA's read and its write."""
        often = [self.submit, self.pin, *[self.finish_some] * 4, self.release_some, self.release_some]
        seldom = [self.change_leader, self.restart_adapter] * 2
        seldom += [] if hpa_is_acting else [self.roll_out_or_back] * 2 + [self.restart_scheduler]
        if self.chance.random() < 0.2:
            await self.chance.choice([*often * 3, *seldom])()


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
async def test_no_shrink_deletes_a_pod_with_a_task_or_a_result(live, monkeypatch, seed):
    monkeypatch.setenv("DASK_HPA_POD_UID", KEY)
    kube, chance = await Kubernetes(low=seed % 2).use(await live.start()), random.Random(seed)
    await kube.resize(3)
    storm, due = Storm(kube, chance, live), (0,)
    try:
        for second in range(SECONDS):
            kube.now += 1
            await storm.happen(hpa_is_acting=second <= due[0])
            for replica in chance.sample(kube.replicas, 2):
                if chance.random() < 0.8:
                    await kube.plan(replica)
            if second % HPA_PERIOD == 0:  # A slow HPA acts some seconds after it has read.
                due = second + chance.randrange(4), kube.size, kube.read_metric(chance.choice(kube.replicas))
            if due[0] == second and due[1] == kube.size != due[2]:
                await kube.resize(due[2])
            await asyncio.sleep(0)
    finally:
        await storm.finish_all()
    assert kube.deleted and not kube.losses()

    kube.pods.pop("new", None)
    await kube.resize(kube.size)
    # Only a pin that came after the HPA had read can have lost its worker.
    futures = [f for name, f in storm.futures.items() if storm.pins.get(name) in (None, *kube.pods)]
    await kube.until(lambda: all(future.done() for future in futures))
    assert {future.status for future in futures} <= {"finished"}
    assert set(Counter(name for name, _ in starts).values()) == {1} and not kube.losses()

    kube.now += 60  # Every adapter has died.
    await until(lambda: not kube.aside())
