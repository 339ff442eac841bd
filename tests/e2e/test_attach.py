from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from dask_hpa import names
from dask_hpa.attach.detach import plan_detach
from dask_hpa.attach.live import plan_attach
from dask_hpa.attach.options import Options
from dask_hpa.attach.plan import Phase, carry_out
from tests.e2e.support import manifests, wait_for
from tests.e2e.support.commands import (
    Commands,
    admission_refuses,
    namespace_user,
    never_scheduled,
    plain_workers,
    with_kube,
)


@pytest.fixture
def cli(sandbox, adapter, namespace):
    return Commands(sandbox.kubeconfig, namespace)


@pytest.fixture
def cluster(sandbox, namespace):
    """A scheduler and two groups whose pods stay pending."""
    objects = [*manifests.scheduler(probe=False), *plain_workers(), *plain_workers("gpu", replicas=0)]
    sandbox.apply(never_scheduled(objects), namespace)


def state(sandbox, namespace):
    """What users own of each object, without what controllers write."""
    return {
        (resource, thing["metadata"]["name"]): (
            thing.get("spec"),
            thing["metadata"].get("labels") or {},
            {key: value for key, value in thing["metadata"].get("annotations", {}).items() if "hpa/" in key},
        )
        for resource in ("deployments", "hpa", "configmaps")
        for thing in sandbox.items(resource, namespace)
        if thing["metadata"]["name"] != "kube-root-ca.crt"
    }


def changes(plan):
    return [f"{change['verb']} {change['kind']} {change['name']}" for change in plan["changes"]]


def test_an_editor_of_one_namespace_attaches_two_groups_and_detaches_them(
    sandbox, adapter, namespace, cluster
):
    cli = Commands(namespace_user(sandbox, namespace, "edit"), namespace)
    before = state(sandbox, namespace)
    first = "attach deployment/workers --min 1 --max 8 --scale-down-window 60"
    assert "+      maxSurge: 0" in cli.ok(first)
    assert state(sandbox, namespace) == before

    assert "Made 4 changes" in cli.ok(f"{first} --apply")
    assert "Nothing to change" in cli.ok(f"{first} --apply")
    assert "Nothing to change" in cli.ok("attach workers")
    second = cli.json("attach deployment/gpu --min 2 --max 2 --probe --via external --apply")
    assert changes(second) == ["update Deployment gpu", "create HorizontalPodAutoscaler gpu"]
    assert sandbox.get("deployment", "gpu", namespace)["spec"]["replicas"] == 2
    assert changes(cli.json("attach workers --max 9 --apply")) == ["update HorizontalPodAutoscaler workers"]
    hpa = sandbox.get("hpa", "workers", namespace)["spec"]
    assert (hpa["maxReplicas"], hpa["behavior"]["scaleDown"]["stabilizationWindowSeconds"]) == (9, 60)

    left = cli.json("detach gpu --replicas 0 --apply")
    assert changes(left) == ["delete HorizontalPodAutoscaler gpu", "update Deployment gpu"]
    cli.ok("detach workers --replicas 1 --apply")
    assert state(sandbox, namespace) == before
    assert "Nothing to change" in cli.ok("detach workers --apply")


def test_a_new_group_prefers_balance_and_flags_set_and_undo_its_settings(sandbox, namespace, cli, cluster):
    def settings():
        (_, _, notes), (hpa, _, _) = (
            state(sandbox, namespace)[kind, "workers"] for kind in ("deployments", "hpa")
        )
        del notes[names.ATTACHED]
        return notes, hpa["behavior"]["scaleDown"]["stabilizationWindowSeconds"]

    before = state(sandbox, namespace)
    cli.ok("attach workers --max 2 --apply")
    assert settings() == ({names.PREFER: "balance"}, 10)
    assert "Nothing to change" in cli.ok("attach workers --max 2")
    cli.ok("attach workers --prefer off --price 0.35 --protect-busy --apply")
    assert settings() == ({names.PRICE: "0.35", names.PROTECT_BUSY: "true"}, 300)
    assert "from 300 s to 10 s" in cli.ok("attach workers --prefer cost --no-protect-busy --apply")
    assert settings() == ({names.PREFER: "cost", names.PRICE: "0.35"}, 10)
    cli.ok("detach workers --apply")
    assert state(sandbox, namespace) == before


def test_a_new_maximum_and_a_detach_keep_the_users_edits(sandbox, namespace, cli, cluster):
    cli.ok("attach workers --max 2 --apply")
    slowly = {"selectPolicy": "Min", "policies": [{"type": "Pods", "value": 1, "periodSeconds": 60}]}
    sandbox.patch("hpa", "workers", namespace, {"spec": {"behavior": {"scaleDown": slowly}}})
    template = {"spec": {"terminationGracePeriodSeconds": 1800}}
    edit = {"strategy": {"rollingUpdate": {"maxUnavailable": 3}}, "template": template}
    sandbox.patch("deployment", "workers", namespace, {"spec": edit})
    assert cli.ok("attach workers --max 16 --apply").splitlines()[:5] == [
        "update horizontalpodautoscaler/workers",
        "   spec:",
        "  -  maxReplicas: 2",
        "  +  maxReplicas: 16",
        "No running pod restarts.",
    ]
    assert slowly.items() <= sandbox.get("hpa", "workers", namespace)["spec"]["behavior"]["scaleDown"].items()
    cli.ok("detach workers --apply")
    spec = sandbox.get("deployment", "workers", namespace)["spec"]
    assert spec["template"]["spec"]["terminationGracePeriodSeconds"] == 1800
    assert spec["strategy"]["rollingUpdate"] == {"maxSurge": "25%", "maxUnavailable": 3}


def test_attach_restores_what_a_rollback_took_and_not_what_the_user_removed(sandbox, namespace, cli, cluster):
    def notes():
        return state(sandbox, namespace)["deployments", "gpu"][2]

    def settle():
        def seen():
            group = sandbox.get("deployment", "gpu", namespace)
            return group["status"].get("observedGeneration") == group["metadata"]["generation"]

        wait_for(seen, "the Deployment's controller")

    def undo():
        settle()
        sandbox.kubectl("rollout", "undo", "deployment/gpu", "-n", namespace)
        settle()

    before = state(sandbox, namespace)
    settle()
    cli.ok("attach gpu --min 0 --max 2 --apply")
    attached = state(sandbox, namespace)
    undo()
    assert names.SCALE_TO_ZERO not in notes()
    assert "RolledBack" in cli.run("doctor gpu").output
    assert "that a rollback took" in cli.ok("attach gpu --apply")
    assert state(sandbox, namespace) == attached

    sandbox.kubectl("set", "image", "deployment/gpu", "worker=dask:next", "-n", namespace)
    settle()
    cli.ok("attach gpu --priority 3 --apply")
    undo()
    assert names.PRIORITY not in notes()
    cli.ok("attach gpu --max 3 --apply")
    assert notes()[names.PRIORITY] == "3"

    sandbox.kubectl("annotate", "deployment/gpu", f"{names.SCALE_TO_ZERO}-", "-n", namespace)
    cli.ok("attach gpu --apply")
    assert names.SCALE_TO_ZERO not in notes()
    cli.ok("detach gpu --replicas 0 --apply")
    assert state(sandbox, namespace) == before


def test_two_detaches_at_once_leave_nothing(sandbox, namespace, cli, cluster):
    before = state(sandbox, namespace)
    for name in ("workers", "gpu"):
        cli.ok(f"attach {name} --min 0 --max 2 --probe --apply")

    async def both(kube):
        sizes = {"workers": 1, "gpu": 0}
        for plan in [await plan_detach(kube, namespace, name, replicas=n) for name, n in sizes.items()]:
            await plan.apply(kube)

    with_kube(sandbox, both)
    assert state(sandbox, namespace) == before


def test_detach_undoes_an_interrupted_attach(sandbox, namespace, cli, cluster):
    before = state(sandbox, namespace)

    async def interrupted(kube):
        plan = await plan_attach(kube, namespace, "workers", Options(maximum=2, probe=True))
        await carry_out(kube, replace(plan, changes=plan.of(Phase.SCRIPTS, Phase.SCHEDULER)))

    with_kube(sandbox, interrupted)
    assert state(sandbox, namespace) != before
    cli.ok("detach workers --apply")
    assert state(sandbox, namespace) == before


@pytest.mark.parametrize("order", ["attach first", "detach first", "within one write"])
def test_a_detach_that_races_an_attach_leaves_it_the_probe_and_the_scripts(
    sandbox, namespace, cli, cluster, order
):
    cli.ok("attach workers --max 2 --probe --apply")

    async def race(kube):
        attach = await plan_attach(kube, namespace, "gpu", Options(maximum=2, probe=True))
        detach = await plan_detach(kube, namespace, "workers")
        if order == "within one write":
            for change in detach.changes:
                change.only_if = None
        for plan in (detach, attach) if order == "detach first" else (attach, detach):
            await plan.apply(kube)
        return detach

    detach = with_kube(sandbox, race)
    assert bool(detach.of(Phase.SCHEDULER)) == (order != "attach first")  # No needless restart.
    assert "Nothing to change" in cli.ok("attach gpu --probe")


def test_a_viewer_sees_the_plan_and_cannot_make_half_of_it(sandbox, adapter, namespace, cluster):
    cli = Commands(namespace_user(sandbox, namespace, "view"), namespace)
    sandbox.kubectl("create", "role", "maps", "-n", namespace, "--verb=create", "--resource=configmaps")
    sandbox.kubectl(
        "create", "rolebinding", "maps", "-n", namespace, "--role=maps", f"--user=view-of-{namespace}"
    )
    before = state(sandbox, namespace)
    assert "you may not update deployment/workers" in cli.ok("attach workers --max 2")
    assert "nothing was changed" in cli.refused("attach workers --max 2 --apply")
    assert state(sandbox, namespace) == before


def test_a_target_that_something_else_drives_or_selects_is_refused(sandbox, namespace, cli, cluster):
    (by_cpu,) = manifests.hpa()
    del by_cpu["spec"]["metrics"]
    (twin,) = never_scheduled(plain_workers("gpu", replicas=0))
    twin["metadata"]["name"] = "twin"
    sandbox.apply([by_cpu, twin], namespace)
    before = state(sandbox, namespace)
    assert "scales it by another metric" in cli.refused("attach workers --max 2 --apply --force")
    assert "overlaps that of deployment/twin" in cli.refused("attach gpu --max 2 --apply --force")
    assert "no Service typo" in cli.refused("attach workers --max 2 --scheduler typo --apply")
    assert state(sandbox, namespace) == before


def test_attach_outlasts_other_writers(sandbox, namespace, cli, cluster):
    def scribble():
        for serial in range(40):
            sandbox.patch("deployment", "workers", namespace, {"metadata": {"labels": {"n": str(serial)}}})

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(scribble)
        cli.ok("attach workers --max 2 --apply")
        writer.result()
    labels = sandbox.get("deployment", "workers", namespace)["metadata"]["labels"]
    assert labels == {"n": "39", names.SCHEDULER_LABEL: "scheduler"}


def test_an_attached_group_wakes_from_zero_and_a_busy_one_restarts_only_by_its_drain(
    sandbox, adapter, namespace, cli, connect, journal
):
    own_preload = journal.folder / "mine.py"
    own_preload.write_text("def dask_setup(scheduler):\n    scheduler.mine = True\n")
    scheduler, service = manifests.scheduler(probe=False)
    scheduler["spec"]["template"]["spec"]["containers"][0]["args"] += ["--preload", str(own_preload)]
    scheduler["spec"]["replicas"] = 0
    (gpu,) = plain_workers("gpu", replicas=0, resources={"GPU": 1})
    hook = {"exec": {"command": ["touch", str(journal.folder / "own-hook")]}}
    gpu["spec"]["template"]["spec"]["containers"][0]["lifecycle"] = {"preStop": hook}
    sandbox.apply([scheduler, service, gpu], namespace)

    cli.ok("attach deployment/gpu --min 0 --max 2 --probe --apply")
    sandbox.patch("deployment", "scheduler", namespace, {"spec": {"replicas": 1}})
    client = connect()
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.mine)
    task = journal.submit(client, "train", gate="go", resources={"GPU": 1})
    pod = wait_for(lambda: journal.running().get("train"), "the task to start")
    wait_for(
        lambda: (d := adapter.decision(namespace, "gpu")) and d.counts.busy, "the adapter to see the task"
    )

    assert f"Restarts the workers: {pod} (they drain first" in cli.ok("attach gpu --grace 100")
    nowhere_to_go = cli.refused("detach gpu --keep-probe --replicas 0 --apply")
    assert "work or data is on 1 pod" in nowhere_to_go and "pass --force" in nowhere_to_go
    assert "the scheduler of deployment/scheduler (it has 1 task" in cli.refused("detach gpu --apply")
    assert "No running pod restarts" in cli.ok("attach gpu --max 3 --apply")

    cli.ok("attach gpu --grace 100 --apply")
    wait_for((journal.folder / "own-hook").exists, "the user's own hook")
    journal.open("go")
    wait_for(lambda: not sandbox.find("pod", pod, namespace), "the old pod to drain")
    assert task.result(timeout=60) == "train"
    assert journal.reruns() == {}


def test_a_scheduler_that_cannot_be_asked_counts_as_busy(sandbox, namespace, cli):
    scheduler, service = manifests.scheduler(probe=False)
    scheduler["spec"]["template"]["spec"]["containers"] = [
        {"name": "scheduler", "image": manifests.IMAGE, "args": ["sleep", "600"]}
    ]
    sandbox.apply([scheduler, service, *plain_workers(replicas=0)], namespace)
    wait_for(
        lambda: [pod["status"]["phase"] for pod in sandbox.items("pods", namespace)] == ["Running"], "a pod"
    )
    assert "could not be asked" in cli.refused("attach workers --min 0 --max 2 --probe --apply")
    assert sandbox.find("hpa", "workers", namespace) is None
    spared = cli.json("attach workers --min 0 --max 2 --apply --force")
    assert "update Deployment scheduler" not in changes(spared)
    assert any("pass --probe when it is idle" in note for note in spared["notes"])


def test_what_flux_manages_can_be_paused_and_is_otherwise_left_to_it(sandbox, namespace, cli, cluster):
    def paused_by():
        group = sandbox.rest.call("GET", f"/apis/apps/v1/namespaces/{namespace}/deployments/workers")
        return [each["manager"] for each in group["metadata"]["managedFields"] if names.PAUSED in str(each)]

    sandbox.kubectl("label", "deployments", "--all", "kustomize.toolkit.fluxcd.io/name=a", "-n", namespace)
    before = state(sandbox, namespace)
    assert "attach -f" in cli.refused("attach workers --max 2 --apply")
    assert state(sandbox, namespace) == before
    cli.ok("attach workers --max 2 --in-place --apply")

    assert "dask-hpa resume" in cli.ok("pause deployment/workers")
    assert paused_by() == ["dask-hpa"]  # Flux removes the fields of managers that are named after kubectl.
    cli.ok("resume workers")
    assert paused_by() == []
    assert "gpu" in cli.refused("pause gpu")


@pytest.fixture
def keda_kinds(sandbox):
    """KEDA's kinds, with no schema and no controller."""
    version = {"name": "v1alpha1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plurals = {"scaledobjects": "ScaledObject", "triggerauthentications": "TriggerAuthentication"}
    for plural, kind in plurals.items():
        spec = {"group": "keda.sh", "scope": "Namespaced", "names": {"plural": plural, "kind": kind}}
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        sandbox.apply(
            head | {"metadata": {"name": f"{plural}.keda.sh"}, "spec": spec | {"versions": [version]}}
        )
        wait_for(lambda plural=plural: sandbox.rest.answers(f"/apis/keda.sh/v1alpha1/{plural}"), plural)
    wait_for(lambda: sandbox.rest.answers("/apis/keda.sh/v1alpha1"), "KEDA's discovery")
    yield
    sandbox.kubectl("delete", "crd", *(f"{plural}.keda.sh" for plural in plurals))


def test_a_group_moves_to_keda_with_its_limits_and_back(sandbox, namespace, cli, cluster, keda_kinds):
    cli.ok("attach gpu --min 0 --max 5 --scale-down-window 1m --apply")
    sample = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject"}
    as_keda_says = "the workload 'gpu' of type 'apps/v1.Deployment' is already managed by the hpa 'gpu'"
    with admission_refuses(sandbox, namespace, sample, "KEDA is not for this team"):
        assert "Kubernetes refuses to create scaledobject/gpu" in cli.refused("attach gpu --via keda --apply")
        assert sandbox.find("hpa", "gpu", namespace)
    with admission_refuses(sandbox, namespace, sample, as_keda_says, while_hpa="gpu"):
        plan = cli.json("attach gpu --via keda --adapter infra/adapter --apply")
    assert changes(plan) == [
        "update Deployment gpu",
        "delete HorizontalPodAutoscaler gpu",
        "create TriggerAuthentication gpu",
        "create ScaledObject gpu",
    ]
    assert any("secret/dask-hpa-token" in note for note in plan["notes"])
    assert names.SCALE_TO_ZERO not in sandbox.get("deployment", "gpu", namespace)["metadata"]["annotations"]
    spec = sandbox.rest.call("GET", f"/apis/keda.sh/v1alpha1/namespaces/{namespace}/scaledobjects/gpu")[
        "spec"
    ]
    assert (spec["minReplicaCount"], spec["maxReplicaCount"], spec["cooldownPeriod"]) == (0, 5, 60)
    assert spec["triggers"][0]["metadata"]["url"].startswith("https://adapter.infra.svc:8443/")
    assert "Nothing to change" in cli.ok("attach gpu")

    assert changes(cli.json("attach gpu --via custom --apply")) == [
        "update Deployment gpu",
        "delete ScaledObject gpu",
        "delete TriggerAuthentication gpu",
        "create HorizontalPodAutoscaler gpu",
    ]
    assert (
        sandbox.get("deployment", "gpu", namespace)["metadata"]["annotations"][names.SCALE_TO_ZERO] == "true"
    )
