"""What `attach` and `doctor` make of a namespace's objects, with no cluster."""

import json
from types import SimpleNamespace

import pytest

from dask_hpa import names
from dask_hpa.attach.draft import draft
from dask_hpa.attach.managers import refuse_managed
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import Refusal, pod_spec_of
from dask_hpa.attach.options import Options
from dask_hpa.attach.scheduler import UID_VARIABLE
from dask_hpa.attach.workers import attach_workers
from dask_hpa.cli.difference import difference
from dask_hpa.doctor import examine, group_checks
from dask_hpa.workload import worker_container
from tests.e2e.support import manifests


def beside_a_scheduler(*objects, namespace="team"):
    return NamespaceObjects(namespace, [*manifests.scheduler(), *objects], "the test")


def changed(group, hpa, **options):
    plan = draft(beside_a_scheduler(group, hpa), group, Options(**options))
    return {change.kind: change.after for change in plan.changes}


def sleeper():
    """It sleeps at zero, and never runs fewer than three pods when awake."""
    *_, group = manifests.workers(replicas=0, annotations={names.SCALE_TO_ZERO: "true"})
    return group, *manifests.hpa(minimum=3, maximum=8)


def test_a_new_maximum_keeps_the_minimum_of_a_group_that_scales_to_zero():
    ((kind, hpa),) = changed(*sleeper(), maximum=16).items()
    assert (kind, hpa["spec"]["minReplicas"], hpa["spec"]["maxReplicas"]) == (
        "HorizontalPodAutoscaler",
        3,
        16,
    )
    with pytest.raises(Refusal, match="a minimum of 3 and a maximum of 2"):
        changed(*sleeper(), maximum=2)


def test_a_new_maximum_changes_nothing_else_that_the_user_has_edited():
    *_, group = manifests.workers()
    (hpa,) = manifests.hpa()
    hpa["spec"]["behavior"]["scaleDown"] = {"selectPolicy": "Disabled"}
    pod_spec_of(group)["terminationGracePeriodSeconds"] = 900
    group["spec"]["strategy"]["rollingUpdate"]["maxSurge"] = 1
    assert changed(group, hpa, maximum=16, zero_tolerance=True) == {
        "HorizontalPodAutoscaler": hpa | {"spec": hpa["spec"] | {"maxReplicas": 16}}
    }
    slower = changed(group, hpa, window=90)["HorizontalPodAutoscaler"]["spec"]["behavior"]["scaleDown"]
    assert slower == {"selectPolicy": "Disabled", "stabilizationWindowSeconds": 90}


def test_the_users_behavior_goes_along_to_keda_and_their_scaled_object_keeps_its_fields():
    *_, group = manifests.workers()
    (hpa,) = manifests.hpa()
    hpa["spec"]["behavior"]["scaleDown"]["selectPolicy"] = "Disabled"
    keda = changed(group, hpa, via="keda")["ScaledObject"]
    assert keda["spec"]["advanced"]["horizontalPodAutoscalerConfig"]["behavior"] == hpa["spec"]["behavior"]
    keda["spec"]["pollingInterval"] = 7
    keda["spec"]["triggers"][0]["name"] = "mine"
    raised = changed(group, keda, via="keda", maximum=16)["ScaledObject"]
    assert raised["spec"] == keda["spec"] | {"maxReplicaCount": 16}


def test_a_change_is_shown_as_its_fields_alone():
    *_, group = manifests.workers()
    (hpa,) = manifests.hpa()
    hpa["spec"] = dict(reversed(hpa["spec"].items()))
    (limit,) = draft(beside_a_scheduler(group, hpa), group, Options(maximum=16)).changes
    assert difference(limit) == [" spec:", "-  maxReplicas: 4", "+  maxReplicas: 16"]
    (hook,) = draft(beside_a_scheduler(group, hpa), group, Options(grace=45)).changes
    shown = [line[0] + line[1:].strip() for line in difference(hook)]
    assert shown[3:5] == [" containers:", " - name: worker"]
    assert shown[-2:] == ["-terminationGracePeriodSeconds: 120", "+terminationGracePeriodSeconds: 45"]
    assert len(shown) < 20


def warned(*objects, address=":8787"):
    scheduler, service = manifests.scheduler(probe=False)
    pod_spec_of(scheduler)["containers"][0]["args"][-1] = address
    *_, group = manifests.workers()
    found = NamespaceObjects("team", [scheduler, service, group, *objects], "the test")
    return " ".join(draft(found, group, Options(maximum=2)).notes)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "0.0.0.0", "", "$(POD_IP)"])
def test_a_dashboard_on_loopback_gets_a_warning(host):
    is_loopback = host in ("127.0.0.1", "localhost", "[::1]")
    assert ("--dashboard-address :9000" in warned(address=f"{host}:9000")) == is_loopback


def named_namespace(name):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


@pytest.mark.parametrize(
    ("spec", "blocks"),
    [
        ({}, True),
        ({"policyTypes": ["Egress"]}, False),
        ({"podSelector": {"matchLabels": {"app": "other"}}}, False),
        ({"ingress": [{}]}, False),
        ({"ingress": [{"from": [{"podSelector": {}}]}]}, True),
        ({"ingress": [{"from": [named_namespace("ingress")]}]}, True),
        ({"ingress": [{"from": [named_namespace("dask-hpa")]}]}, False),
        (
            {"ingress": [{"from": [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"a": "b"}}}]}]},
            True,
        ),
        ({"ingress": [{"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}]}, False),
        ({"ingress": [{"ports": [{"port": 8786}, {"port": 8787, "protocol": "UDP"}]}]}, True),
        ({"ingress": [{"ports": [{"port": "http-dashboard"}]}]}, False),
        ({"ingress": [{"ports": [{"port": 8000, "endPort": 9000}]}]}, False),
    ],
)
def test_a_network_policy_that_shuts_the_adapter_out_gets_a_warning(spec, blocks):
    policy = {"kind": "NetworkPolicy", "metadata": {"name": "fence"}, "spec": {"podSelector": {}} | spec}
    assert ("networkpolicy/fence" in warned(policy)) == blocks


def test_a_new_minimum_replaces_both_the_hpas_and_the_sleep():
    assert changed(*sleeper(), minimum=0)["HorizontalPodAutoscaler"]["spec"]["minReplicas"] == 1
    group = changed(*sleeper(), minimum=2)["Deployment"]
    assert group["spec"]["replicas"] == 2
    assert names.SCALE_TO_ZERO not in group["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("host", "namespace", "service"),
    [
        ("scheduler", "team", "scheduler"),
        ("scheduler.team", "team", "scheduler"),
        ("scheduler.team.svc.cluster.local.", "team", "scheduler"),
        ("scheduler.team.svc", None, "scheduler"),
        ("scheduler.other.svc.cluster.local", "team", None),
        ("scheduler.team-b", "team", None),
    ],
)
def test_a_service_of_another_namespace_is_not_taken_for_its_namesake(host, namespace, service):
    (group,) = manifests.workers(scheduler=host, labelled=False, drain=False)
    assert beside_a_scheduler(group, namespace=namespace).dialled_service(group) == service


def grace_cures(command, grace, attached=False):
    (group,) = manifests.workers(drain=False)
    worker_container(pod_spec_of(group))["lifecycle"] = {"preStop": {"exec": {"command": command}}}
    if attached:
        group = attach_workers(group, manifests.SCHEDULER, grace=600)
    pod_spec_of(group)["terminationGracePeriodSeconds"] = grace
    found = group_checks.warnings(beside_a_scheduler(group), group, keeps_tolerance=False)
    return [problem.cure for problem in found if problem.check == "Grace"]


@pytest.mark.parametrize(
    "flags",
    [["--grace", "600", "--recipient-wait", "60"], ["--startup", "5", "--grace=600"]],
)
def test_a_drain_with_flags_of_the_users_is_judged_by_its_grace_alone(flags):
    command = ["python", names.DRAIN_PATH, *flags]
    assert grace_cures(command, 600) == []
    assert grace_cures(command, 90) == ["set --grace to 90 in its preStop hook"]


@pytest.mark.parametrize("own", [[], ["sleep", "1"]], ids=["alone", "after-the-users"])
def test_a_drain_that_attach_wrote_is_mended_by_attach(own):
    assert grace_cures(own, 600, attached=True) == []
    (cure,) = grace_cures(own, 90, attached=True)
    assert "dask-hpa attach" in cure


def test_an_old_probe_is_renewed_by_a_plain_run_and_not_by_a_new_limit():
    scripts, scheduler, service = manifests.scheduler()
    pod_spec_of(scheduler)["containers"][0]["env"].remove(UID_VARIABLE)
    *_, group = manifests.workers()
    objects = NamespaceObjects("team", [scripts, scheduler, service, group, *manifests.hpa()], "the test")
    assert "scheduler" in [change.name for change in draft(objects, group, Options()).changes]
    limit = draft(objects, group, Options(maximum=9))
    assert not any(change.restarts_pods for change in limit.changes)
    assert "pass --probe" in " ".join(limit.notes)
    (problem,) = examine._missing_probe(objects, group, "scheduler", None)
    assert problem.check == "OldProbe" and "--probe --apply" in problem.cure


@pytest.mark.parametrize(
    ("manager", "marks"),
    [
        ("Flux", {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}),
        ("Flux", {"labels": {"helm.toolkit.fluxcd.io/name": "a", "app.kubernetes.io/managed-by": "Helm"}}),
        ("Argo CD", {"annotations": {"argocd.argoproj.io/tracking-id": "a:apps/Deployment:team/workers"}}),
        ("Argo CD", {"managedFields": [{"manager": "argocd-controller"}]}),
        ("Helm", {"labels": {"app.kubernetes.io/managed-by": "Helm"}}),
    ],
)
def test_a_template_that_a_sync_would_put_back_is_left_alone(manager, marks):
    def check(**options):
        refuse_managed(draft(beside_a_scheduler(group, *manifests.hpa()), group, Options(**options)))

    *_, group = manifests.workers()
    for field, value in marks.items():
        group["metadata"][field] = group["metadata"][field] | value if field != "managedFields" else value
    with pytest.raises(Refusal, match=f"{manager} manages deployment/workers.*attach -f"):
        check(grace=45)
    assert "attach -f" in group_checks.attach_again(group)
    check(settings={names.PRICE: "1"})
    group["metadata"]["ownerReferences"] = [{"kind": "DaskCluster", "name": "dask"}]
    check(grace=45)


@pytest.mark.parametrize(
    ("sidecar", "cure"), [("istio-proxy", "dask-hpa attach"), ("other", "native sidecar")]
)
def test_an_injected_sidecar_has_its_cure(sidecar, cure):
    *_, group = manifests.workers()
    del group["spec"]["template"]["metadata"]["annotations"]
    pod = {
        "kind": "Pod",
        "metadata": {"name": "a", "ownerReferences": [{"kind": "ReplicaSet", "name": "workers-1"}]},
        "spec": {"containers": [{"name": "worker"}, {"name": sidecar}]},
        "status": {"phase": "Running"},
    }
    objects = beside_a_scheduler(group, pod, *manifests.hpa())
    (found,) = (each for each in group_checks.warnings(objects, group, False) if each.check == "Sidecar")
    assert cure in found.cure
    rolled = [change for change in draft(objects, group, Options()).changes if change.restarts_pods]
    assert bool(rolled) == (sidecar == "istio-proxy")


def checks(group, autoscaler):
    apis = {"custom": "ours", "external": "ours"}
    found = examine._examine_group(
        beside_a_scheduler(group, autoscaler), group, apis, None, False, "dask-hpa"
    )
    return {finding.check: finding.level for finding in found}


def test_a_scaled_object_that_asks_over_plain_http_is_moved_to_tls():
    *_, group = manifests.workers()
    keda = changed(group, *manifests.hpa(), via="keda", adapter="infra/mine")["ScaledObject"]
    released = json.loads(json.dumps(keda).replace("https:", "http:").replace("8443", "8080"))
    assert checks(group, released)["PlainKeda"] == "fault"
    assert changed(group, released, via="keda")["ScaledObject"] == keda
    assert "PlainKeda" not in checks(group, keda)


def test_a_mistyped_price_is_a_warning_and_hides_no_other_setting():
    group, hpa = sleeper()
    group["metadata"]["annotations"][names.PRICE] = "$3"
    assert checks(group, hpa) == {"Group": "ok", "IgnoredSetting": "warning"}


@pytest.mark.parametrize("asks", [False, True])
def test_doctor_believes_the_running_probe_over_the_template(asks):
    *_, group = manifests.workers()
    status = SimpleNamespace(source="probe", asks=asks)
    found = examine._missing_probe(beside_a_scheduler(group), group, "scheduler", status)
    assert ["restart the scheduler" in problem.cure for problem in found] == ([] if asks else [True])
