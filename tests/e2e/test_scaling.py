"""The real HPA sizes real Dask workers on our metric."""

from dask_hpa import names
from dask_hpa.reasons import Cause
from tests.e2e.support import holds, wait_for
from tests.e2e.support.stage import NEVER, scaled

GPU = {"GPU": 1}


def stall_new_pods(stage):
    """Pods that are made from now on stay Pending, as while nodes start."""
    (running,) = stage.pods().values()
    node = running["spec"]["nodeName"]
    stage.sandbox.patch("node", node, None, {"spec": {"unschedulable": True}})
    return lambda: stage.sandbox.patch("node", node, None, {"spec": {"unschedulable": None}})


def test_flipping_demand_removes_nothing_until_it_stays_low_for_a_window(stage, request):
    stage.start(scaled(high=10, window=8))
    stage.wait_for_workers(1)
    request.addfinalizer(stall_new_pods(stage))
    steady, seen = stage.hold(3, "steady"), set()
    for flip in range(3):
        burst = stage.hold(7, f"burst{flip}")
        stage.wait_for_decision(lambda d: d.wanted == 10, "demand to rise")
        stage.wait_for_size(10)
        seen |= stage.pods().keys()
        stage.client.cancel(burst)
        stage.wait_for_decision(lambda d: d.wanted == 3, "demand to fall")
        holds(lambda: stage.replicas() == 10, "the size stays 10", 2)
    assert len(seen) == 10
    stage.wait_for_size(3)
    stage.journal.open("steady")
    stage.client.gather(steady)
    assert not stage.journal.reruns()


def test_a_quota_leaves_the_metric_steady_and_each_count_apart(stage):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "pods"}}
    stage.start(scaled(high=12))
    stage.wait_for_workers(1)
    stage.apply(quota | {"spec": {"hard": {"pods": "4"}}})  # The scheduler and three workers.
    wait_for(lambda: stage.sandbox.get("resourcequota", "pods", stage.namespace)["status"], "the quota")
    tasks = stage.hold(10, "work")
    stage.wait_for_cause(Cause.QUOTA)
    stage.wait_for_decision(
        lambda d: (d.wanted, d.counts.requested, d.counts.ready, d.counts.joined) == (10, 10, 3, 3),
        "three of ten to join",
    )
    holds(lambda: stage.decision().served == stage.replicas() == 10, "the metric stays 10", 3)
    stage.journal.open("work")
    stage.client.gather(tasks)
    assert not stage.journal.reruns()


def test_only_the_default_group_shrinks(stage):
    stage.start(scaled(high=3), scaled("highmem", low=2, high=2, memory="8GiB"))
    fixed = stage.wait_for_workers(2, "highmem")
    tasks = stage.hold(60, "work")
    stage.wait_for_workers(3)
    stage.wait_for_running(5)
    stage.journal.open("work")
    assert len(stage.client.gather(tasks)) == 60
    stage.wait_for_workers(1)
    assert sorted(stage.pods("highmem")) == fixed == stage.wait_for_workers(2, "highmem")
    assert stage.client.gather(tasks) == [f"work-{index}" for index in range(60)]
    assert not stage.journal.reruns()


def test_the_one_busy_pod_survives_while_pending_pods_go(stage, request):
    stage.start(scaled(high=40, resources=GPU))
    (busy,) = stage.wait_for_workers(1)
    request.addfinalizer(stall_new_pods(stage))
    first = stage.hold(1, "first", resources=GPU)
    stage.wait_for_running(1)
    rest = stage.hold(36, "rest", resources=GPU)
    stage.wait_for_size(37)
    stage.client.cancel(rest[24:])
    stage.wait_for_size(25)
    assert list(stage.pods(phase="Running")) == [busy]
    stage.journal.open("first", "rest")
    stage.client.gather(first + rest[:24])
    stage.wait_for_size(1)
    assert not stage.journal.reruns()


def test_gpu_tasks_wake_only_the_gpu_group_which_goes_back_to_zero(stage):
    stage.start(scaled("cpu", low=0), scaled("gpu", low=0, high=2, threads=4, resources=GPU))
    tasks = stage.hold(4, "train", resources=GPU)
    assert len(set(stage.wait_for_running(2).values())) == 2, "added pods must get work"
    assert not stage.pods("cpu")
    stage.journal.open("train")
    stage.client.gather(tasks)
    stage.client.cancel(tasks)
    stage.wait_for_size(0, "gpu")
    assert not stage.journal.reruns()
    assert {event["involvedObject"]["name"] for event in stage.events("Woke")} >= {"gpu"}


def test_a_stock_scheduler_scales_unrestricted_work_and_holds_a_gpu_group(stage):
    stage.start(scaled(low=0, high=2), scaled("gpu", low=0, resources=GPU), probe=False)
    tasks = stage.hold(4, "work")
    stage.wait_for_running(2)
    assert stage.wait_for_cause(Cause.NEEDS_PROBE, "gpu").served is None
    stage.journal.open("work")
    stage.client.gather(tasks)
    stage.client.cancel(tasks)
    stage.wait_for_size(0)
    assert not stage.journal.reruns()
    assert not stage.pods("gpu")


def test_brakes_and_wrong_settings_hold_only_their_own_group(stage):
    def group(name, **annotations):
        notes = {f"dask-hpa/{key}": value for key, value in annotations.items()}
        return scaled(name, high=3, resources={name: 1}, start_delay=NEVER, annotations=notes)

    stage.start(group("paused", paused="True"), group("trial", observe="yes"))
    stage.apply([*group("wrong", memory="lots"), *group("sound")])
    tasks = [stage.hold(30, name, resources={name: 1}) for name in ("paused", "trial", "wrong", "sound")]
    stage.wait_for_size(3, "sound")
    for name in ("paused", "trial"):
        assert stage.wait_for_decision(lambda d: d.wanted == 3, "its demand to show", name).served == 1
    (event,) = wait_for(lambda: stage.events("InvalidSetting"), "the Event")
    assert event["involvedObject"]["name"] == "wrong"
    assert names.MEMORY in event["message"] and "lots" in event["message"]
    assert [stage.replicas(name) for name in ("paused", "trial", "wrong")] == [1, 1, 1]
    stage.annotate({names.PAUSED: None}, "paused")
    stage.wait_for_size(3, "paused")
    del tasks
