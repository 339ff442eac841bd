"""One tenant at its worst, while another runs a real job."""

import asyncio
import itertools

import pytest

from dask_hpa.kube.client import path
from tests.benchmarks import meters, objects
from tests.benchmarks.fleet import Group, each, open_fleet
from tests.benchmarks.replay import Script
from tests.e2e.support.cluster import Adapter, Sandbox
from tests.e2e.support.stage import scaled

RUDE = "rude"
CROWD = {f"worker-{n}": "" for n in range(10_000)}  # The most that a reply may list.
SCRIPTS = (
    [Script(fault="endless")] * 60
    + [Script(fault="stall")] * 120
    + [Script(fault="hang")] * 20
    + [Script(pods=CROWD, busy=len(CROWD), backlog=10**8)] * 20
)
WITHOUT_SCHEDULER, ON_ONE_SCHEDULER = 1300, 500
FRESH = 10.0  # A value is served for 30 s. This leaves room for a busy machine.
MEMORY = 512  # MiB: half of the chart's limit.


class Tenant:
    def __init__(self, fleet):
        self._fleet, self._serials, self._passing = fleet, itertools.count(), []

    async def arrive(self):
        groups = [Group(RUDE, f"bad-{n}", script) for n, script in enumerate(SCRIPTS)]
        await each(map(self._fleet.add_scheduler, groups))
        schedulers = [f"missing-{n}" for n in range(WITHOUT_SCHEDULER)]
        schedulers += [group.scheduler for group in groups] + [groups[-1].scheduler] * ON_ONE_SCHEDULER
        await each(map(self._add_group, schedulers))
        return len(schedulers)

    async def churn(self):
        self._passing.append(await self._add_group(f"passing-{next(self._serials)}"))
        if len(self._passing) > 20:
            await self._fleet.call("DELETE", path("apps/v1", "deployments", RUDE, self._passing.pop(0)))

    async def absorbed(self):
        """Until then the Deployment controller, which is not under test, is late for everyone."""
        url = path("apps/v1", "deployments", RUDE, self._passing[-5])
        return "observedGeneration" in (await self._fleet.call("GET", url))["status"]

    async def _add_group(self, scheduler):
        group = objects.deployment(f"group-{next(self._serials)}", scheduler, 0)
        group["spec"]["paused"] = True  # Spares the controller manager a ReplicaSet.
        return (await self._fleet.create(RUDE, group))["metadata"]["name"]


def rise_and_fall(stage):
    futures = stage.hold(3, "job")
    stage.wait_for_decision(lambda d: d.served == 3, "the adapter to ask for 3 pods")
    stage.wait_for_decision(lambda d: d.counts.requested == 3, "the HPA to follow")
    stage.wait_for_running(3)
    stage.journal.open("job")
    stage.wait_for_size(1)
    assert stage.client.gather(futures) == ["job-0", "job-1", "job-2"]
    assert not stage.journal.reruns()


@pytest.fixture(scope="module")
def sandbox():
    """Its own, since clearing the tenant away would take longer than the test."""
    with Sandbox(hpa_period=2) as running:
        running.create_namespace(RUDE)
        yield running


@pytest.fixture(scope="module")
def adapter(sandbox):
    installed = Adapter(sandbox)
    installed.install()
    installed.start()
    return installed


@pytest.mark.timeout(900)
async def test_a_tenant_at_its_worst_leaves_anothers_values_fresh(stage):
    adapter, ages = stage.adapter, []
    replicas = list(adapter.replicas)
    await asyncio.to_thread(stage.start, scaled(high=3))
    await asyncio.to_thread(stage.wait_for_decision, lambda d: d.counts.joined == 1, "the first worker")

    async def read_the_value():
        report = await asyncio.to_thread(adapter.report, stage.namespace)
        (decision,) = report.items
        assert decision.served is not None, decision.error
        ages.append(report.now - decision.read_at)

    async with open_fleet(stage.sandbox) as fleet:
        tenant = Tenant(fleet)
        async with meters.repeating((0.5, read_the_value), (0.5, tenant.churn)):
            groups = await tenant.arrive()

            async def felt():
                text = await asyncio.to_thread(replicas[0].metrics)
                known = text.count("\ndask_hpa_requested_pods{")
                kinds = ("too_large", "timeout", "not_located")
                return known > groups and all(
                    f'scrape_errors_total{{kind="{kind}"}}' in text for kind in kinds
                )

            await meters.until(felt, "the adapter to have met every kind of trouble", every=3)
            await meters.until(tenant.absorbed, "the controller manager to catch up", timeout=300)
            await asyncio.to_thread(rise_and_fall, stage)

    peak = max(meters.memory(replica, "VmHWM") for replica in replicas)
    print(f"{len(ages)} reads, the oldest value {max(ages):.1f} s; peak memory {peak:.0f} MiB")
    assert max(ages) < FRESH
    assert peak < MEMORY
    assert all(replica.ready() for replica in replicas)
