"""Pods leave, and nothing is lost."""

import shlex

import pytest

from dask_hpa import names
from dask_hpa.reasons import Cause
from tests.e2e.support import holds, manifests, wait_for, worker_names
from tests.e2e.support.stage import scaled


def test_idle_pods_go_before_busy_ones(stage):
    """Left to itself the ReplicaSet removes its newest pods, so the newest are made the busy ones."""
    stage.start(scaled(replicas=2)[:-1])
    idle = stage.wait_for_workers(2)
    stage.sandbox.patch("deployment", "workers", stage.namespace, {"spec": {"replicas": 4}})
    busy = [name for name in stage.wait_for_workers(4) if name not in idle]
    tasks = [stage.submit(f"long-{name}", gate="long", workers=[name]) for name in busy]
    stage.wait_for_running(2)
    stage.wait_for_decision(lambda d: d.counts.busy == 2, "the adapter to see both tasks")
    stage.apply(scaled()[-1])
    stage.wait_for_size(2)
    assert sorted(stage.pods()) == busy
    for name in busy:
        wait_for(lambda name=name: stage.notes(name).items() >= names.PROTECTIONS.items(), "its protection")
    stage.journal.open("long")
    stage.client.gather(tasks)
    stage.wait_for_size(1)
    assert not stage.journal.reruns()


def test_deleting_a_busy_pod_that_holds_the_only_copy_reruns_nothing(stage):
    stage.start(manifests.workers())
    (victim,) = stage.wait_for_workers(1)
    result = stage.submit("result", size=100_000)
    expected = result.result(timeout=60)
    running = stage.submit("running", gate="go")
    stage.wait_for_running(1)
    stage.sandbox.delete("pod", victim, stage.namespace)
    wait_for(lambda: worker_names(stage.client) - {victim}, "a new worker")
    stage.journal.open("go")
    stage.wait_until_gone(victim)
    assert (result.result(timeout=60), running.result(timeout=60)) == (expected, "running")
    assert stage.journal.reruns() == {}


def test_the_last_workers_data_wakes_a_group_that_was_scaled_to_zero(stage):
    stage.start(scaled(low=0, replicas=1, window=600))
    (last,) = stage.wait_for_workers(1)
    scattered = stage.client.scatter(b"irreplaceable")
    stage.sandbox.patch("deployment", "workers", stage.namespace, {"spec": {"replicas": 0}})
    stage.wait_until_gone(last)
    assert scattered.result(timeout=60) == b"irreplaceable"


@pytest.fixture
def reaping(adapter):
    def restart(values):
        old = list(adapter.replicas)
        adapter.install(values)
        adapter.start()
        assert [adapter.stop(replica) for replica in old] == [0] * len(old)

    # The grace must outlast a worker's start on a loaded machine, or replacements are reaped too.
    yield lambda: restart({"reaperGrace": 30})
    restart({})


def test_pods_that_the_scheduler_dropped_are_flagged_ranked_first_and_replaced(stage, reaping):
    *rest, deployment = manifests.workers(replicas=5, grace=3)
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container["args"] = ["sh", "-c", f"{shlex.join(container['args'])}; exec sleep 3600"]  # It lingers.
    stage.start([*rest, deployment], manifests.hpa(maximum=5, window=600))
    reaping()
    survivor, *ghosts = stage.wait_for_workers(5)
    stage.wait_for_decision(lambda d: d.counts.joined == 5, "the adapter to see all five")
    stage.annotate({names.OBSERVE: "true"})
    stage.client.sync(stage.client.scheduler.retire_workers, names=ghosts, close_workers=True)
    tasks = stage.hold(5, "work")

    def flagged(decision):
        return {pod.name for pod in decision.pods if pod.activity == "dropped"} == set(ghosts)

    decision = stage.wait_for_decision(flagged, "four dropped pods")
    assert [pod.name for pod in decision.pods][4:] == [survivor]
    assert Cause.DROPPED in [reason.cause for reason in decision.reasons]
    holds(lambda: stage.pods().keys() == {survivor, *ghosts}, "an observed group keeps its pods", 1)

    stage.annotate({names.OBSERVE: None})
    joined = stage.wait_for_workers(5)
    assert survivor in joined and not set(ghosts) & stage.pods().keys()
    wait_for(
        lambda: all(any(ghost in event["message"] for event in stage.events("Reaped")) for ghost in ghosts),
        "an Event for each reaped pod",
    )
    stage.journal.open("work")
    stage.client.gather(tasks)
    assert len(stage.events("Reaped")) == len(ghosts), "a replacement was reaped"
    assert not stage.journal.reruns()
