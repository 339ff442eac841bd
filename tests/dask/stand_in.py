"""The real policy and probe on real workers, with a model of the HPA and the ReplicaSet between them.

The adapter's and the probe's clocks are moved on by hand, so that minutes take moments.
"""

import time
from itertools import count
from types import SimpleNamespace

from msgspec.structs import replace

from dask_hpa.policy import History, Rules, Snapshot, plan
from dask_hpa.scrape import Scraper
from dask_hpa.server.store import Store, Unknown
from tests.dask.support import MEMORY, PATIENCE
from tests.unit.world import START, Decided, group, patched, pod

KEY = "the-scheduler-pods-uid"
HPA_PERIOD = 15


class Replica:
    def __init__(self, name):
        self.rules, self.history, self.store = Rules(replica=name), History(), Store()
        self.decision = None


class Kubernetes:
    """One group with the default settings. `deleted` has what each pod had when a shrink took it."""

    def __init__(self, low=1, high=6):
        self.low, self.high, self.now, self.serial = low, high, START, count()
        self.size, self.pods, self.workers, self.deleted = 0, {}, {}, []
        self.replicas = [Replica("first"), Replica("second")]  # The leader is at the front.

    async def use(self, cluster):
        """Its scheduler is new, and the pods' workers join it."""
        self.cluster, self.scraper = cluster, Scraper(cluster.session, cluster.target)
        probe, began = next(iter(cluster.scheduler.preloads)).module, self.now
        probe.time = SimpleNamespace(
            **vars(time) | {"monotonic": lambda: time.monotonic() + self.now - began}
        )
        for name in self.workers:
            self.workers[name] = await cluster.worker(name)
        return self

    def group(self):
        pods = list(self.pods.values())
        settings = {"low": self.low, "high": self.high, "window": 10, "prefer": "balance", "memory": MEMORY}
        return group(pods=pods, replicas=self.size, **settings)

    def aside(self):
        return {w.name for w in self.cluster.scheduler.workers.values() if w.status.name != "running"}

    async def plan(self, replica):
        reading, seen = await self.scraper.read(), self.group()
        snapshot = Snapshot(
            (seen,), reading, self.now, "", START, told={seen.uid: replica.store.told(seen.uid)}
        )
        [decision], replica.history = plan(snapshot, replica.history, replica.rules, self.now)
        replica.decision, leads = Decided(decision), replica is self.replicas[0]
        if advice := replica.history.advice:
            await self.scraper.advise(advice if leads else replace(advice, aside=None), KEY)
        if leads:
            self.pods = {each.name: each for each in patched(seen, replica.decision).pods}
            actions = decision.actions
            if (size := actions.resize.replicas if actions.resize else actions.cross_zero_to) is not None:
                await self.resize(size)
                for other in self.replicas[1:] if size and not seen.replicas else ():
                    await self.plan(other)  # As the collector does when it sees a wake.

    def read_metric(self, replica):
        """The size that the HPA would set."""
        try:
            served = replica.store.hand_out(replica.decision.status, self.now) if replica.decision else None
        except Unknown:
            served = None
        return self.size if served is None or not self.size else min(max(served, self.low, 1), self.high)

    async def resize(self, size):
        self.size, scheduler = size, self.cluster.scheduler
        while len(self.pods) > size:
            state = {w.name: w for w in scheduler.workers.values()}

            def first_to_go(each, state=state):
                """Ties go the worst way. In a rollout, costs decide nothing."""
                rolling = len({each.owner for each in self.pods.values()}) > 1
                standing = () if rolling else (each.scheduled, each.cost or 0)
                return *standing, each.name in self.aside(), each.name not in state

            name = self.pods.pop(min(self.pods.values(), key=first_to_go).name).name
            if worker := self.workers.pop(name, None):
                self.deleted.append(
                    (name, [task.key for task in (*state[name].processing, *state[name].has_what)])
                )
                await worker.close(executor_wait=False)
        while len(self.pods) < size:
            name = f"pod-{next(self.serial)}x"
            self.pods[name] = pod(name, created=self.now)
            self.workers[name] = await self.cluster.worker(name)

    async def second(self):
        self.now += 1
        for replica in self.replicas:
            await self.plan(replica)
        if self.now % HPA_PERIOD == 0:
            await self.resize(self.read_metric(self.replicas[-1]))

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"timed out at {self.replicas[0].decision.status}"
            await self.second()

    def activities(self):
        decision = self.replicas[0].decision
        return {verdict.name: verdict.activity for verdict in decision.pods} if decision else {}

    def losses(self):
        return [(name, keys) for name, keys in self.deleted if keys]
