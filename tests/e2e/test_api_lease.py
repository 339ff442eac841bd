import asyncio
import contextlib

import pytest
import yaml

from dask_hpa.kube import lease as leases
from dask_hpa.kube.client import connect
from dask_hpa.kube.lease import Lease
from tests.e2e.serving import CHART, NAME


@pytest.fixture
async def start(sandbox, namespace):
    """Starts a contender with the chart's rights. The Lease is missing, as under a tool that skips Leases."""
    rendered = yaml.safe_load_all(sandbox.helm("template", NAME, CHART, "-n", namespace))
    sandbox.apply(
        each
        for each in rendered
        if each["metadata"].get("namespace") == namespace
        and each["kind"] in ("ServiceAccount", "Role", "RoleBinding")
    )
    tasks = []
    async with connect(str(sandbox.service_account_kubeconfig(namespace, NAME))) as kube:

        def start(identity):
            lease = Lease(kube, namespace, NAME, identity)
            tasks.append(asyncio.create_task(lease.run()))
            return lease, tasks[-1]

        yield start
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def one_leader(*contenders):
    async with asyncio.timeout(60):
        while not (leaders := [each for each in contenders if each[0].held]):
            await asyncio.sleep(0.02)
    [leader] = leaders
    return leader


async def test_one_replica_leads_and_hands_over_when_it_stops(start, sandbox, namespace, monkeypatch):
    monkeypatch.setattr(leases, "DURATION", 3600)  # So that only a release can explain the hand-over.
    contenders = [start(name) for name in "abc"]
    for transitions in range(3):
        leader = await one_leader(*contenders)
        assert sandbox.get("lease", NAME, namespace)["spec"]["leaseTransitions"] == transitions
        leader[1].cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await leader[1]
        assert not leader[0].held
    assert not sandbox.get("lease", NAME, namespace)["spec"]["holderIdentity"]


async def test_a_leader_that_cannot_renew_stops_before_it_is_replaced(start, sandbox, namespace, monkeypatch):
    monkeypatch.setattr(leases, "DURATION", 5)
    monkeypatch.setattr(leases, "GOOD_FOR", 4.0)
    monkeypatch.setattr(leases, "RENEW_EVERY", 3600)  # It hangs after its first write.
    frozen = await one_leader(start("frozen"))
    standby, _ = start("standby")
    async with asyncio.timeout(60):
        while not standby.held:
            await asyncio.sleep(0.02)
    assert not frozen[0].held

    frozen[1].cancel()
    await asyncio.gather(frozen[1], return_exceptions=True)
    assert sandbox.get("lease", NAME, namespace)["spec"]["holderIdentity"] == "standby"
