"""`attach` and `detach` on DaskWorkerGroups, with the real operator running.

The API server won't proxy to the sandbox's loopback pods, so the command counts every running worker as
busy. The tests of what is really busy are in test_notebook.py.
"""

import re
import signal
from dataclasses import replace

import pytest
import yaml
from click.testing import CliRunner

from dask_hpa import names
from dask_hpa.attach.hook import told_grace
from dask_hpa.attach.objects import Refusal
from dask_hpa.attach.operator import waiting
from dask_hpa.attach.operator.attach import plan_move
from dask_hpa.attach.operator.objects import is_settled
from dask_hpa.attach.options import Options
from dask_hpa.attach.plan import carry_out
from dask_hpa.cli import main
from dask_hpa.platforms.operator_workers import COUNTED_LABEL
from dask_hpa.reasons import Cause
from tests.e2e.support import SandboxError, replicas, wait_for, worker_names
from tests.e2e.support.commands import Commands, never_scheduled, plain_workers, with_kube
from tests.platforms.dask_operator import (
    API,
    CLUSTERS,
    GROUPS,
    dask_cluster,
    group_size,
    limits,
    operators_pods,
    our_pods,
    retirements,
    worker_group,
)

pytestmark = pytest.mark.usefixtures("operator", "adapter")
ATTACH = "attach daskworkergroup/dask-default --apply"


@pytest.fixture
def cli(sandbox, namespace):
    return Commands(sandbox.kubeconfig, namespace)


def without_processes(thing):
    """The operator and the controllers act as ever, and no pod starts."""
    for role in {"worker", "scheduler"} & thing["spec"].keys():
        thing["spec"][role]["spec"]["schedulerName"] = "nobody"
    return thing


def deployments(sandbox, namespace):
    return {found["metadata"]["name"] for found in sandbox.items("deployments", namespace)}


def wait_for_operator(sandbox, namespace, group="dask-default"):
    wait_for(lambda: is_settled(sandbox.get(GROUPS, group, namespace)), "the operator to finish")


def test_a_group_moves_scales_and_returns_while_another_keeps_its_work(
    sandbox, namespace, operator, cli, connect, journal
):
    sandbox.apply([dask_cluster(1), worker_group("extra", 1, "SLOT=1")], namespace)
    client = connect("dask-scheduler")
    client.wait_for_workers(2, timeout=120)
    (bystander,) = worker_names(client, "dask-default")
    scheduler = client.scheduler_info()["id"]
    # The bystander is idle and empty, so it is the one that the operator would retire.
    busy = journal.submit(client, "busy", gate="go", resources={"SLOT": 1})
    wait_for(journal.running, "the task to start")

    attach = "attach daskworkergroup/dask-extra --min 1 --max 1 --apply"
    assert "nothing was changed" in cli.refused(attach)
    assert group_size(sandbox, namespace, "dask-extra") == 1
    journal.open("go")
    busy.result(timeout=60)
    busy.release()
    wait_for(lambda: not any(client.has_what().values()), "the result to be dropped")

    assert "dask-default stays with the operator" in cli.ok(f"{attach} --force")
    assert not operators_pods(sandbox, namespace, "dask-extra")
    kept = journal.submit(client, "kept", resources={"SLOT": 1})
    kept.result(timeout=120)
    assert worker_names(client) == {bystander, *our_pods(sandbox, namespace, "dask-extra")}
    assert "Nothing to change" in cli.ok(attach)

    cli.ok("detach daskworkergroup/dask-extra --apply")
    wait_for(lambda: not our_pods(sandbox, namespace, "dask-extra"), "our pod to drain")
    wait_for(lambda: len(worker_names(client, "dask-extra-worker-")) == 1, "the operator's new worker")
    assert kept.result(timeout=60) == "kept"
    assert not sandbox.items("hpa", namespace)
    assert "Nothing to change" in cli.ok("detach daskworkergroup/dask-extra --apply")
    assert bystander in worker_names(client)
    assert client.scheduler_info()["id"] == scheduler
    assert journal.reruns() == {}
    assert retirements(operator, namespace) == []


def test_attach_right_after_apply_and_deleting_the_cluster_removes_everything(
    sandbox, namespace, operator, adapter, cli, connect, journal
):
    sandbox.apply(dask_cluster(2, resources="SLOT=1"), namespace)
    cli.ok(f"{ATTACH} --min 0 --max 2 --scale-down-window 3 --probe --force")
    assert deployments(sandbox, namespace) == {"dask-scheduler", "dask-default-workers"}
    sandbox.kubectl("rollout", "status", "deployment/dask-scheduler", "-n", namespace, "--timeout=120s")
    wait_for(lambda: not our_pods(sandbox, namespace, "dask-default"), "the idle group to reach zero", 180)

    client = connect("dask-scheduler")
    assert journal.submit(client, "wake", resources={"SLOT": 1}).result(timeout=120) == "wake"
    assert adapter.decision(namespace, "dask-default-workers").source == "probe"
    assert "0 faults" in cli.ok("doctor daskworkergroup/dask-default")
    assert retirements(operator, namespace) == []

    client.close()
    sandbox.delete(CLUSTERS, "dask", namespace)
    for kind in ("deployments", "hpa", "pods"):
        wait_for(lambda kind=kind: not sandbox.items(kind, namespace), f"the {kind} to go")
    wait_for(lambda: not sandbox.find("configmap", names.SCRIPTS_CONFIG_MAP, namespace), "the scripts to go")


@pytest.mark.parametrize("made", range(3, 9))
def test_a_second_run_finishes_an_interrupted_move(sandbox, namespace, operator, cli, made):
    sandbox.apply(without_processes(dask_cluster(2)), namespace)

    async def interrupted(kube):
        move = await plan_move(kube, namespace, "dask-default", Options(maximum=4))
        assert len(move.changes) == 9
        await carry_out(kube, replace(move, changes=move.changes[:made]))

    with_kube(sandbox, interrupted)
    cli.ok(f"{ATTACH} --max 4")
    wait_for_operator(sandbox, namespace)
    assert deployments(sandbox, namespace) == {"dask-scheduler", "dask-default-workers"}
    assert replicas(sandbox, namespace, "dask-default-workers") == 2
    assert group_size(sandbox, namespace, "dask-default") == 0
    assert limits(sandbox, namespace, "dask-default") == (1, 4)
    assert retirements(operator, namespace) == []


def test_detach_undoes_an_interrupted_move(sandbox, namespace, operator, cli):
    sandbox.apply(without_processes(dask_cluster(2)), namespace)

    async def interrupted(kube):
        move = await plan_move(kube, namespace, "dask-default", Options(maximum=4, probe=True))
        before = deployments(sandbox, namespace)
        await carry_out(kube, replace(move, changes=move.changes[:5]))
        return before

    before = with_kube(sandbox, interrupted)
    assert group_size(sandbox, namespace, "dask-default") == 0
    cli.ok("detach daskworkergroup/dask-default --apply")
    wait_for_operator(sandbox, namespace)
    assert deployments(sandbox, namespace) == before
    assert group_size(sandbox, namespace, "dask-default") == 2
    assert len(sandbox.items("deployments", namespace, f"{COUNTED_LABEL}=dask-default")) == 2
    assert names.PROBE_PATH not in str(sandbox.get("deployment", "dask-scheduler", namespace)["spec"])
    assert retirements(operator, namespace) == []


def test_attach_doctor_and_explain_name_a_conflict(sandbox, namespace, operator, adapter, cli):
    sandbox.apply(without_processes(dask_cluster(1)), namespace)
    cli.ok(f"{ATTACH} --max 4")

    def reported():
        decision = adapter.decision(namespace, "dask-default-workers")
        return decision and any(reason.cause is Cause.CONFLICT for reason in decision.reasons)

    def named_by_doctor_and_explain(rival):
        wait_for(reported, "the adapter to see the conflict")
        assert rival in cli.refused("doctor daskworkergroup/dask-default")
        assert rival in " ".join(cli.run("explain daskworkergroup/dask-default").output.split())

    spec = {"cluster": "dask", "minimum": 0, "maximum": 0}
    autoscaler = {"apiVersion": API, "kind": "DaskAutoscaler", "metadata": {"name": "auto"}, "spec": spec}
    sandbox.apply(autoscaler, namespace)
    named_by_doctor_and_explain("DaskAutoscaler auto")
    assert "DaskAutoscaler auto" in cli.refused(ATTACH)
    sandbox.kubectl("delete", "daskautoscaler/auto", "-n", namespace)
    wait_for(lambda: not reported(), "the conflict to end")

    sandbox.kubectl("scale", "daskworkergroup/dask-default", "--replicas=2", "-n", namespace)
    named_by_doctor_and_explain("DaskWorkerGroup dask-default was scaled up")
    assert "was scaled up" in cli.refused("attach deployment/dask-default-workers --max 5 --apply")
    assert "which is a conflict" in cli.ok(ATTACH)
    wait_for(lambda: not reported(), "the conflict to end")
    wait_for_operator(sandbox, namespace)
    assert deployments(sandbox, namespace) == {"dask-scheduler", "dask-default-workers"}
    assert retirements(operator, namespace) == []


def test_a_second_attach_brings_in_the_groups_edits(sandbox, namespace, cli):
    cluster = without_processes(dask_cluster(1))
    sandbox.apply(cluster, namespace)
    cli.ok(f"{ATTACH} --max 4 --grace 90")
    sandbox.apply(cluster, namespace)
    assert "Nothing to change" in cli.ok(ATTACH)

    worker = sandbox.get(GROUPS, "dask-default", namespace)["spec"]["worker"]
    worker["spec"]["containers"][0]["image"] = "example.invalid/dask:2"
    edit = {"metadata": {"annotations": {names.PRIORITY: "3"}}, "spec": {"worker": worker}}
    sandbox.patch(GROUPS, "dask-default", namespace, edit)
    cli.ok(ATTACH)
    ours = sandbox.get("deployment", "dask-default-workers", namespace)
    pod = ours["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"] == "example.invalid/dask:2"
    assert told_grace(pod["containers"][0]["lifecycle"]["preStop"]) == 90
    assert ours["metadata"]["annotations"][names.PRIORITY] == "3"
    assert "Nothing to change" in cli.ok(ATTACH)
    assert "detach daskworkergroup/dask-default" in cli.refused("detach deployment/dask-default-workers")


@pytest.mark.parametrize("kind", [CLUSTERS, GROUPS])
def test_a_new_image_is_reported_blocks_no_limit_and_one_command_applies_it(
    sandbox, namespace, adapter, cli, kind
):
    def image(kind, name, part):
        return sandbox.get(kind, name, namespace)["spec"][part]["spec"]["containers"][0]["image"]

    def drifts():
        decision = adapter.decision(namespace, "dask-default-workers")
        return decision and decision.has(Cause.DRIFT)

    sandbox.apply(without_processes(dask_cluster(1)), namespace)
    cli.ok(f"{ATTACH} --max 4")
    name, source = (
        ("dask", "DaskCluster dask ") if kind == CLUSTERS else ("dask-default", "DaskWorkerGroup dask")
    )
    worker = sandbox.get(kind, name, namespace)["spec"]["worker"]
    worker["spec"]["containers"][0]["image"] = "dask:2"
    sandbox.patch(kind, name, namespace, {"spec": {"worker": worker}})
    wait_for(drifts, "the adapter to see the new image")
    for command in ("doctor daskworkergroup/dask-default", "explain dask"):
        assert re.search(f"SpecDrift.*{source}", " ".join(cli.run(command).output.split()))

    raised = cli.json(f"{ATTACH} --max 9")
    assert [change["kind"] for change in raised["changes"]] == ["HorizontalPodAutoscaler"]
    assert any(source in note for note in raised["notes"])

    assert "+        image: dask:2" in cli.ok(ATTACH)
    assert image("deployment", "dask-default-workers", "template") == "dask:2"
    assert image(GROUPS, "dask-default", "worker") == "dask:2"
    wait_for(lambda: not drifts(), "the drift to end")
    assert "Nothing to change" in cli.ok(ATTACH)
    assert (group_size(sandbox, namespace, "dask-default"), limits(sandbox, namespace, "dask-default")) == (
        0,
        (1, 9),
    )


def test_the_scripts_outlive_a_cluster_while_others_need_them(sandbox, namespace, cli):
    def owners():
        scripts = sandbox.get("configmap", names.SCRIPTS_CONFIG_MAP, namespace)
        return [owner["name"] for owner in scripts["metadata"].get("ownerReferences", [])]

    sandbox.apply([without_processes(dask_cluster(0, name)) for name in ("dask", "other")], namespace)
    cli.ok(f"{ATTACH} --max 2")
    cli.ok("attach daskworkergroup/other-default --max 2 --apply")
    sandbox.delete(CLUSTERS, "other", namespace)
    wait_for(lambda: owners() == ["dask"], "the other cluster to let go of the scripts")

    sandbox.apply(never_scheduled(plain_workers(scheduler="dask-scheduler")), namespace)
    cli.ok("attach deployment/workers --max 2 --apply")
    assert owners() == []
    assert "Nothing to change" in cli.ok(ATTACH)


def test_refusals_name_the_cause_and_change_nothing(sandbox, namespace, operator, cli, monkeypatch):
    sandbox.apply([without_processes(dask_cluster(1))], namespace)
    assert "pass --max" in cli.refused(ATTACH)
    assert "it has dask-default" in cli.refused("attach daskworkergroup/dask-gpu --max 2 --apply")
    assert "leave out --scheduler" in cli.refused(f"{ATTACH} --max 2 --scheduler other")
    sandbox.apply(never_scheduled(plain_workers("dask-default-workers")), namespace)
    assert "rename or delete it" in cli.refused(f"{ATTACH} --max 2")
    sandbox.delete("deployment", "dask-default-workers", namespace)

    monkeypatch.setattr(waiting, "PATIENCE", 1)
    operator.signal(signal.SIGSTOP)
    try:
        sandbox.kubectl("scale", "daskworkergroup/dask-default", "--replicas=2", "-n", namespace)
        assert "has not finished" in cli.refused(f"{ATTACH} --max 2")
    finally:
        operator.signal(signal.SIGCONT)
    assert group_size(sandbox, namespace, "dask-default") == 2
    assert not sandbox.items("hpa", namespace)


def test_a_group_that_is_scaled_during_the_move_is_left_alone(sandbox, namespace):
    sandbox.apply(without_processes(dask_cluster(1)), namespace)
    move = with_kube(sandbox, lambda kube: plan_move(kube, namespace, "dask-default", Options(maximum=4)))
    sandbox.kubectl("scale", "daskworkergroup/dask-default", "--replicas=3", "-n", namespace)
    with pytest.raises(Refusal, match="was scaled meanwhile"):
        with_kube(sandbox, move.apply)
    assert group_size(sandbox, namespace, "dask-default") == 3


def test_a_cluster_that_is_kept_in_git_is_attached_by_its_component(
    sandbox, namespace, adapter, cli, connect, journal, tmp_path
):
    base = tmp_path / "base.yaml"
    base.write_text(yaml.safe_dump_all([dask_cluster(2), worker_group("gpu", 1, "GPU=1")]))
    (tmp_path / "kustomization.yaml").write_text("resources: [base.yaml]\ncomponents: [autoscaling]")
    files = ["-f", str(base), "--output-dir", str(tmp_path / "autoscaling"), "-n", namespace]
    for group in ("default", "gpu"):
        words = ["attach", f"daskworkergroup/dask-{group}", *files, "--min=0", "--max=1"]
        result = CliRunner().invoke(main, words)
        assert result.exit_code == 0, result.output
    sandbox.kubectl("apply", "-k", tmp_path, "-n", namespace)

    wait_for_operator(sandbox, namespace, "dask-gpu")
    client = connect("dask-scheduler")
    assert journal.submit(client, "train", resources={"GPU": 1}).result(timeout=120) == "train"
    wait_for(lambda: adapter.decision(namespace, "dask-gpu-workers").source == "probe", "the probe")
    assert deployments(sandbox, namespace) == {"dask-scheduler", "dask-default-workers", "dask-gpu-workers"}
    wait_for(lambda: "0 faults" in cli.run("doctor").output, "a clean bill of health")
    assert "attach -f" in cli.refused(ATTACH)

    base.write_text(base.read_text().replace("1GiB", "2GiB"))
    with pytest.raises(SandboxError, match="/spec/worker/spec"):
        sandbox.kubectl("kustomize", tmp_path)
