"""When pods can't come: a preferred group with no nodes, and a quota that groups share."""

import asyncio
from datetime import UTC, datetime

import pytest

from dask_hpa import names
from dask_hpa.config import Config
from dask_hpa.kube.client import connect
from dask_hpa.platforms.inventory import Inventory
from dask_hpa.policy.tuning import NODE_PATIENCE
from dask_hpa.reasons import Cause
from dask_hpa.sandbox.node import NAME
from tests.e2e.support import holds, wait_for
from tests.e2e.support.commands import Commands
from tests.e2e.support.stage import scaled


def without_nodes(stage, name, **options):
    group = scaled(name, low=0, high=1, annotations={names.PRIORITY: "10"}, **options)
    deployment = next(item for item in group if item["kind"] == "Deployment")
    deployment["spec"]["template"]["spec"]["nodeSelector"] = {stage.namespace: "yes"}
    return group


def ran_on(stage, task, gate, **options):
    future = stage.submit(task, gate=gate, **options)
    (pod,) = wait_for(stage.journal.running, f"{task} to run", timeout=120).values()
    stage.journal.open(gate)
    future.result(60)
    return pod.partition("-")[0]


def wait_until_asleep(stage):
    """A pod that is only about to drain would still take the next task."""
    wait_for(lambda: not stage.sandbox.items("pods", stage.namespace, "app in (spot,ondemand)"), "no pods")


def test_work_falls_back_remembers_the_shortage_and_returns(stage):
    stage.start(without_nodes(stage, "spot"), scaled("ondemand", low=0, high=1))
    assert ran_on(stage, "first", "one") == "ondemand"
    wait_until_asleep(stage)

    second = stage.submit("second", gate="two")
    stage.wait_for_cause(Cause.FALLBACK, "ondemand")
    (waiting,) = stage.pods("spot").values()
    created = datetime.fromisoformat(waiting["metadata"]["creationTimestamp"])
    assert (datetime.now(UTC) - created).total_seconds() < NODE_PATIENCE
    stage.journal.open("two")
    second.result(60)
    del second
    wait_until_asleep(stage)

    stage.sandbox.kubectl("label", "node", NAME, f"{stage.namespace}=yes")
    assert ran_on(stage, "third", "three") == "spot"


def test_idle_pods_give_way_under_a_quota(stage):
    stage.start(scaled("cpu", low=0, high=2, window=3600), scaled("gpu", low=0, high=1, resources={"GPU": 1}))
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}}
    stage.apply([quota | {"spec": {"hard": {"pods": "3"}}}])
    wait_for(lambda: stage.sandbox.get("resourcequota", "team", stage.namespace)["status"], "the quota")
    busy = stage.hold(2, "cpu")
    stage.wait_for_running(2)

    on_gpu = stage.submit("on-gpu", resources={"GPU": 1})
    stage.wait_for_cause(Cause.QUOTA_SHARED, "gpu")
    assert "cpu has 2 pods (2 busy)" in Commands(stage.sandbox.kubeconfig, stage.namespace).ok("explain gpu")
    holds(lambda: stage.replicas("cpu") == 2, "busy pods stay", 3)

    stage.journal.open("cpu")
    on_gpu.result(90)
    assert len(stage.client.gather(busy)) == 2
    assert "that gpu needs" in stage.events("GaveWay")[0]["message"]
    assert "gave way" in stage.decision("cpu").changes[-1].why


@pytest.mark.parametrize("reason", ["TriggeredScaleUp", "Nominated"])
async def test_a_node_autoscalers_event_shows_that_a_node_is_ordered(stage, reason):
    stage.apply(without_nodes(stage, "spot", replicas=1))
    (pod,) = wait_for(lambda: stage.pods("spot"), "a pod").values()
    about = {"kind": "Pod"} | {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    inventory = Inventory(Config())

    async def until_ordered(expected):
        while [
            p.node_ordered for k in inventory.schedulers() for p in inventory.groups(k)[0].pods
        ] != expected:
            await asyncio.sleep(0.05)

    rights = stage.sandbox.service_account_kubeconfig("dask-hpa", "dask-hpa")
    async with connect(str(rights)) as kube, asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        watching = [tasks.create_task(watch.run()) for watch in inventory.watches(kube, stage.namespace)]
        await until_ordered([False])
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "order"}}
        stage.apply([event | {"reason": reason, "involvedObject": about}])
        await until_ordered([True])
        for task in watching:
            task.cancel()
