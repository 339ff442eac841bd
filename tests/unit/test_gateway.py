"""Dask Gateway's objects as groups, and what becomes of a group that something else sizes."""

import math

import msgspec
import pytest
from dask_gateway_server.backends.kubernetes import KubeClusterConfig
from msgspec.structs import replace

from dask_hpa import clock, names
from dask_hpa.attach import objects
from dask_hpa.cli.explain import explanation
from dask_hpa.config import Config
from dask_hpa.gateway import cluster_config
from dask_hpa.gateway.group import read_limits
from dask_hpa.kube import wire
from dask_hpa.model.cluster import PodShape, SchedulerKey, Subject
from dask_hpa.model.reading import TaskKind, Worker
from dask_hpa.model.status import Activity
from dask_hpa.platforms import gateway
from dask_hpa.platforms.deployments import Deployments
from dask_hpa.reasons import Cause
from dask_hpa.server.api import routes
from dask_hpa.server.api.answers import Answers
from dask_hpa.server.api.replies import Refusal
from dask_hpa.server.learnt.causes import why_changed
from dask_hpa.server.store import Store
from dask_hpa.server.telemetry import Telemetry
from tests.unit import world
from tests.unit.world import GPU, World, causes, reading, workers

KEY = SchedulerKey("ns", "dask-abc")


def daskcluster(phase="Running", annotations=(), **spec):
    source = {
        "metadata": {"name": "abc", "namespace": "ns", "uid": "uid-abc", "annotations": dict(annotations)},
        "spec": {"replicas": 5, "config": {"worker_threads": 1, "worker_memory_limit": 2**31}} | spec,
        "status": {"phase": phase, "service": "dask-abc", "schedulerPod": "dask-scheduler-abc"},
    }
    return msgspec.convert(source, gateway.DaskCluster)


def worker_pod(name, namespace="ns", cluster="abc", phase="Running", **owner):
    metadata = {
        "name": name,
        "namespace": namespace,
        "uid": f"uid-{name}",
        "labels": {gateway.CLUSTER_LABEL: cluster},
        "ownerReferences": [{"kind": "Pod", "name": "dask-scheduler-abc", "uid": "scheduler"} | owner],
    }
    return msgspec.convert({"metadata": metadata, "spec": {}, "status": {"phase": phase}}, wire.Pod)


def cluster(**fields):
    pods = tuple(world.pod(f"w{number}") for number in range(5))
    return replace(gateway.group(daskcluster(**fields)), pods=pods)


def after_a_drop(group, seconds=301, others=(), **worker):
    """All pods join, and then the scheduler lists only the first."""
    seen, left = (
        World(),
        reading([TaskKind(unstarted=4, seconds=600)], [*workers(group, 0, 1, **worker), *others]),
    )
    seen.see(group, reading([TaskKind()], workers(group, **worker)))
    seen.see(group, left)
    return seen.see(group, left, after=seconds)


def test_a_running_cluster_is_a_group_whose_name_no_deployment_can_have():
    group = gateway.group(daskcluster())
    assert (group.name, group.scheduler, group.replicas) == ("gateway:abc", "dask-abc", 5)
    assert group.shape == PodShape(1, 1, 2**31)
    assert group.subject == Subject("gateway.dask.org/v1alpha1", "DaskCluster", "abc")


@pytest.mark.parametrize(
    "fields", [{"phase": p} for p in ("Pending", "Stopped", "Failed")] + [{"active": False}]
)
def test_a_cluster_that_does_not_run_is_no_group(fields):
    assert gateway.group(daskcluster(**fields)) is None


@pytest.mark.parametrize("value", [None, "2 G", -1, 10**400, [1]])
def test_a_config_that_makes_no_sense_leaves_the_shape_to_the_workers(value):
    group = cluster(config={"worker_threads": value, "worker_memory_limit": value})
    assert group.shape == PodShape(1, None, None)
    assert after_a_drop(group).reap == ("w1", "uid-w1")


def test_a_cluster_has_only_the_live_pods_that_its_scheduler_owns():
    changes = []
    inventory = gateway.Gateway(Config(gateway="report"), changes.append)
    inventory._put_cluster(daskcluster())
    for pod in (
        worker_pod("ours"),
        worker_pod("ending"),
        worker_pod("ending", phase="Succeeded"),
        worker_pod("other-namespace", namespace="other"),
        worker_pod("other-cluster", cluster="xyz"),
        worker_pod("other-owner", kind="ReplicaSet", controller=True),
    ):
        inventory._put_worker(pod)
    assert [[pod.name for pod in group.pods] for group in inventory.groups(KEY)] == [["ours"]]
    assert (changes, set(inventory.found.keys.values())) == ([KEY] * 4, {KEY})

    inventory._put_cluster(daskcluster("Stopped"))
    assert not inventory.found[KEY]


def test_a_failing_gateway_watch_troubles_no_other_scheduler():
    inventory = gateway.Gateway(Config(gateway="report"), lambda key: None)
    for watch in inventory.watches(None, None):
        watch.heard_at = None if gateway.API in watch.path else clock.now()
    inventory._put_cluster(daskcluster())
    assert "daskclusters" in inventory.trouble(KEY)
    assert inventory.trouble(SchedulerKey("ns", "scheduler")) == ""


def test_four_dropped_pods_are_flagged_and_reaped_one_at_a_time():
    decision = after_a_drop(cluster(), tasks=1, age=100, keys=3)
    assert (decision.wanted, decision.counts.requested, decision.counts.joined) == (5, 5, 1)
    assert [pod.activity for pod in decision.pods[:4]] == [Activity.DROPPED] * 4
    assert causes(decision) == [Cause.DROPPED, Cause.SIZED_ELSEWHERE]
    assert (decision.reap, decision.served) == (("w1", "uid-w1"), None)


@pytest.mark.parametrize(
    ("annotations", "circumstance", "cause"),
    [
        ({}, {"seconds": 299}, Cause.DROPPED),
        ({}, {"others": [Worker("stranger", "10.9.9.9", 1)]}, Cause.DROPPED),
        ({names.PAUSED: "true"}, {}, Cause.PAUSED),
        ({names.OBSERVE: "true"}, {}, Cause.OBSERVING),
        ({"dask-hpa/pause": "true"}, {}, Cause.INVALID_SETTING),
    ],
)
def test_the_reapers_guards_hold(annotations, circumstance, cause):
    decision = after_a_drop(cluster(annotations=annotations), **circumstance)
    assert (decision.reap, decision.served, causes(decision)[0]) == (None, None, cause)


def test_workers_with_resources_are_reaped_without_the_probe(monkeypatch):
    group, seen = cluster(), World()
    monkeypatch.setattr("dask_hpa.clock.now", lambda: seen.now)
    left = reading([TaskKind()], workers(group, 0, 4, resources=GPU), "stock")
    seen.see(group, reading([TaskKind()], workers(group, resources=GPU), "stock"))
    seen.see(group, left, after=1)
    decision = seen.see(group, left, after=301)
    assert (decision.wanted, decision.reap) == (None, ("w4", "uid-w4"))
    assert causes(decision) == [Cause.DROPPED, Cause.SIZED_ELSEWHERE]
    store = Store()
    store.put(decision)
    series = 'dask_hpa_joined_pods{group="gateway:abc",namespace="ns",scheduler="dask-abc"} 4.0'
    assert series in b"".join(Telemetry(store).pieces()).decode()


def test_no_annotation_is_written_even_on_request():
    group = cluster(annotations={names.PROTECT_BUSY: "true"})
    busy = [TaskKind()], workers(group, tasks=1)
    assert world.decide(replace(group, sized_by=""), *busy).patches
    assert not world.decide(group, *busy).patches


def test_explain_credits_gateway_with_the_size():
    group, seen = cluster(), World()
    seen.see(replace(group, replicas=2), reading([TaskKind()], workers(group)))
    said = "\n".join(explanation(seen.see(group, reading([TaskKind()], workers(group, actors=1))), seen.now))
    assert "gateway:abc has 5 pods because Dask Gateway sets its size." in said
    assert why_changed(group, seen.miss(group), None, None) == "Dask Gateway set it"
    assert "FIRST TO GO" not in said and "attach" not in said

    silent = seen.miss(group, after=60)
    assert causes(silent) == [Cause.STALE_SCHEDULER, Cause.SIZED_ELSEWHERE]
    assert "held" not in "\n".join(explanation(silent, seen.now))


@pytest.mark.parametrize("reaper", ["report", "delete"])
@pytest.mark.parametrize("mode", ["report", "reap"])
def test_neither_switch_deletes_the_others_pods(reaper, mode):
    config = Config(reaper=reaper, gateway=mode)
    gateways, deployments = (kind(config, lambda key: None) for kind in (gateway.Gateway, Deployments))
    gateways._put_cluster(daskcluster())
    metadata = {"name": "w", "namespace": "ns", "labels": {names.SCHEDULER_LABEL: KEY.service}}
    deployments._put_deployment(
        msgspec.convert({"metadata": metadata, "spec": {"template": {}}}, wire.Deployment)
    )
    assert [group.may_reap for group in deployments.groups(KEY)] == [reaper == "delete"]
    assert [group.may_reap for group in gateways.groups(KEY)] == [mode == "reap"]
    assert after_a_drop(replace(cluster(), may_reap=False)).reap is None


def test_an_hpa_gets_no_value_for_a_cluster_and_its_neighbour_keeps_its_own():
    store = Store()
    store.synced = True
    for group in (world.group("abc", pods=5), cluster()):
        store.put(replace(after_a_drop(group, tasks=1).status, expires=clock.now() + 3600))
    access = routes.access(f"/apis/{names.EXTERNAL_API}/v1beta1/namespaces/ns/{names.METRIC}")
    (item,) = Answers(store).read(access, {})["items"]
    assert item["metricLabels"]["group"] == "abc"
    with pytest.raises(Refusal, match="Dask Gateway sets its size, and an HPA can't"):
        Answers(store).value("ns", "gateway:abc")


def test_a_cluster_of_our_backend_is_left_to_its_deployment():
    config = KubeClusterConfig(cluster_max_workers=7).to_dict()
    assert gateway.group(daskcluster(config=config))
    cluster_config.take_over(config)
    assert gateway.group(daskcluster(config=config)) is None
    assert cluster_config.with_true_limit(config)["cluster_max_workers"] == 7


def test_the_probe_is_added_to_a_copy_of_the_administrators_settings():
    extra = {"env": [{"name": "OWN", "value": "1"}]}
    config = KubeClusterConfig().to_dict() | {"scheduler_extra_container_config": extra}
    cluster_config.preload_probe(config)
    assert [v["name"] for v in config["scheduler_extra_container_config"]["env"]] == [
        "OWN",
        "DASK_HPA_PROBE",
        "DASK_HPA_POD_UID",
    ]
    assert len(extra["env"]) == 1


def adapt(minimum=None, maximum=None):
    return read_limits({"op": "adapt", "minimum": minimum, "maximum": maximum, "active": True})


def test_adapt_takes_what_gateway_takes():
    assert adapt() == adapt(0, math.inf) == adapt(0, 10**400) == (0, 100_000)
    assert adapt(2.0, 5.0) == (2, 5)
    assert adapt(8, 3) == (3, 3)


@pytest.mark.parametrize("value", [-1, 1.5, math.nan, math.inf, "3", [1]])
def test_adapt_refuses_what_is_no_number_of_pods(value):
    with pytest.raises(objects.Refusal, match=r"the minimum is .*; give a whole number"):
        adapt(value)
