"""A broken promise shows, with its cure, and protection ends with its node."""

import shutil
import sys

from dask_hpa import names
from dask_hpa.reasons import Cause
from dask_hpa.sandbox.node import NAME
from tests.e2e.support import manifests, wait_for
from tests.e2e.support.commands import Commands
from tests.e2e.support.stage import scaled


def test_a_drain_that_cannot_start_is_a_fault_until_its_cure_is_applied(stage, tmp_path):
    for tool in ("sh", "seq", "readlink", "grep", "sleep"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (tmp_path / "python").write_text("#!/bin/sh\nexit 127")
    (tmp_path / "python").chmod(0o755)
    *rest, deployment = manifests.workers(replicas=2, env={"PATH": str(tmp_path)})
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    container["args"][:2] = [sys.executable, "-m", "distributed.cli.dask_worker"]
    container["lifecycle"]["preStop"]["exec"]["command"] = ["python", names.DRAIN_PATH, "--grace", "120"]
    stage.start([*rest, deployment], manifests.hpa(minimum=2, maximum=2))
    cli = Commands(stage.sandbox.kubeconfig, stage.namespace)

    def delete_a_holder():
        victim = stage.wait_for_workers(2)[0]
        value = stage.client.scatter(f"held by {victim}", workers=[victim])
        stage.wait_for_decision(lambda status: status.data_bytes, "the adapter to see the value")
        stage.sandbox.delete("pod", victim, stage.namespace)
        stage.wait_until_gone(victim)
        return value

    delete_a_holder()
    stage.wait_for_decision(
        lambda d: d.has(Cause.DRAIN_FAILED) and d.losses.results, "the fault and the loss"
    )
    assert "interrupted 0 tasks and lost 1 result" in " ".join(cli.ok("explain workers").split())
    (fault,) = (found for found in cli.json("doctor")["findings"] if found["level"] == "fault")
    assert (fault["check"], "--python auto" in fault["cure"]) == ("DrainFailed", True)
    assert wait_for(lambda: stage.events("DrainFailed"), "an Event")[0]["type"] == "Warning"

    old = set(stage.pods())
    cli.ok("attach deployment/workers --python auto --apply --force")
    stage.wait_for_decision(
        lambda d: d.counts.joined == 2 == len(d.pods) and not old & {pod.name for pod in d.pods}, "new pods"
    )
    assert not stage.decision().has(Cause.DRAIN_FAILED)
    assert delete_a_holder().result(60).startswith("held by")


def test_an_event_alone_shows_a_failed_drain_beside_a_stock_scheduler(stage):
    *rest, deployment = manifests.workers()
    deployment["spec"]["template"]["spec"]["containers"][0]["lifecycle"]["preStop"]["exec"]["command"] = [
        *("false", names.DRAIN_PATH)
    ]
    stage.start([*rest, deployment], manifests.workers("sound", replicas=0), probe=False)
    (victim,) = stage.wait_for_workers(1)
    stage.wait_for_decision(lambda status: status.counts.joined, "a reading")
    stage.sandbox.delete("pod", victim, stage.namespace)
    stage.wait_for_cause(Cause.DRAIN_FAILED)
    assert not stage.decision("sound").has(Cause.DRAIN_FAILED)


def test_protection_ends_when_the_node_is_going_away(stage):
    stage.start(scaled(annotations={names.PROTECT_BUSY: "true"}))
    task = stage.submit("long", gate="go")
    (pod,) = stage.wait_for_running(1).values()
    wait_for(lambda: names.PROTECTED in stage.notes(pod), "the protection")
    stage.sandbox.kubectl("taint", "node", NAME, "karpenter.sh/disrupted:PreferNoSchedule")
    try:
        wait_for(lambda: not stage.notes(pod).keys() & names.PROTECTIONS, "its release")
    finally:
        stage.sandbox.kubectl("taint", "node", NAME, "karpenter.sh/disrupted-")
    stage.journal.open("go")
    assert task.result(60) == "long"


def test_a_sidecar_that_only_the_live_pods_have_is_noticed(stage):
    """A mesh's webhook adds it to the pod, which the ReplicaSet's template stands for here."""
    stage.start(manifests.workers(replicas=0), manifests.hpa(maximum=1))
    sandbox, cli = stage.sandbox, Commands(stage.sandbox.kubeconfig, stage.namespace)
    (replica_set,) = wait_for(
        lambda: sandbox.items("replicasets", stage.namespace, "app=workers"), "a ReplicaSet"
    )
    assert "Sidecar" not in cli.run("doctor").output
    sandbox.patch("deployment", "workers", stage.namespace, {"spec": {"paused": True}})
    containers = [
        *replica_set["spec"]["template"]["spec"]["containers"],
        {"name": "istio-proxy", "image": "proxy"},
    ]
    patch = {"spec": {"template": {"spec": {"containers": containers}}}}
    sandbox.patch("replicaset", replica_set["metadata"]["name"], stage.namespace, patch)
    sandbox.patch("deployment", "workers", stage.namespace, {"spec": {"replicas": 1}})
    wait_for(lambda: "Sidecar: its sidecar istio-proxy stops" in cli.run("doctor").output, "the warning")


def test_doctor_repeats_a_wrong_setting_that_only_the_adapter_can_see(stage):
    *rest, deployment = manifests.workers(replicas=0)
    deployment["metadata"]["labels"]["dask.org/component"] = "scheduler"
    stage.start([*rest, deployment], manifests.hpa())
    stage.wait_for_cause(Cause.INVALID_SETTING)
    findings = Commands(stage.sandbox.kubeconfig, stage.namespace).json("doctor")["findings"]
    assert ("fault", "InvalidSetting") in [(found["level"], found["check"]) for found in findings]


def test_a_scheduler_that_is_starting_is_no_fault(stage):
    *rest, scheduler, service = manifests.scheduler()
    container = scheduler["spec"]["template"]["spec"]["containers"][0]
    container["args"] = ["sleep", "3600"]
    stage.apply([*rest, scheduler, service, *scaled(low=0)[1:]])
    stage.wait_for_cause(Cause.SCHEDULER_STARTING)
    # The adapter may see the group before its HPA.
    stage.wait_for_decision(lambda status: not any(r.is_fault for r in status.reasons), "no fault")
    assert wait_for(lambda: stage.events("SchedulerStarting"), "an Event")[0]["type"] == "Normal"
    assert not stage.events("StaleScheduler")


def test_every_replica_gives_one_history_of_wakes_sleeps_and_attach(stage):
    stage.start(scaled(low=0, window=1))
    stage.wait_for_decision(lambda status: status.wanted == 0, "a reading")
    stage.submit("first").result(60)
    stage.wait_for_size(0)
    stage.wait_for_decision(lambda status: len(status.changes) == 2, "the sleep")
    Commands(stage.sandbox.kubeconfig, stage.namespace).ok("attach deployment/workers --min 2 --apply")
    # An HPA that looks every second may act on its old minimum before attach has written the new one.
    status = stage.wait_for_decision(lambda status: len(status.changes) >= 3, "the third change")
    assert [change.why for change in status.changes[:3]] == [
        "1 task was waiting or running",
        "no tasks were left",
        "`dask-hpa attach` set it",
    ]
