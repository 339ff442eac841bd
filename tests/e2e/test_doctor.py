import pytest

from dask_hpa import names
from dask_hpa.kube.client import KubeError, connect
from dask_hpa.report.fetch import NoSuchGroup, fetch_report
from tests.e2e.support import manifests, wait_for
from tests.e2e.support.commands import Commands, namespace_user, never_scheduled


@pytest.fixture
def cli(sandbox, adapter, namespace):
    return Commands(sandbox.kubeconfig, namespace)


def found(cli, level, line="doctor"):
    """Each subject's last word, with its checks."""
    checks = {}
    for finding in cli.json(line)["findings"]:
        assert finding["cure"] or finding["level"] == "ok"
        if finding["level"] == level:
            checks.setdefault(finding["subject"].rpartition("/")[2], set()).add(finding["check"])
    return checks


def group(name, **options):
    return [*manifests.workers(name, **options), *manifests.hpa(name)]


def test_each_fault_of_a_group_is_named_with_a_cure(sandbox, adapter, namespace, cli):
    twice, valued, crossed, dropped = (group(name) for name in ("twice", "valued", "crossed", "dropped"))
    twice.append(twice[-1] | {"metadata": {"name": "again"}})
    valued[-1]["spec"]["metrics"][0]["object"]["target"] = {"type": "Value", "value": "1"}
    crossed[-1]["spec"]["metrics"] = valued[-1]["spec"]["metrics"]
    dropped[-1]["spec"]["behavior"]["scaleUp"]["tolerance"] = "0"
    objects = [
        *manifests.scheduler(probe=False),
        *twice,
        *valued,
        *crossed,
        *dropped,
        *manifests.workers("bare", drain=False),
        *group("asleep", replicas=0),
        *group("lost", scheduler="typo"),
        *group("misspelt", annotations={"dask-hpa/pause": "true"}),
        *group("unlabelled", labelled=False),
        *group("shared"),
        manifests.workers("shared")[-1] | {"metadata": {"name": "twin"}},
    ]
    sandbox.apply(never_scheduled(objects), namespace)
    wait_for(lambda: len(adapter.report(namespace).items) == 9, "the adapter to see the groups")

    faults = found(cli, "fault")
    assert "StaleScheduler" in faults["dropped"]
    assert {name: checks - {"StaleScheduler", "HPAInactive"} for name, checks in faults.items()} == {
        "twice": {"TwoAutoscalers"},
        "valued": {"WrongTarget"},
        "crossed": {"WrongTarget", "WrongGroup"},
        "dropped": set(),
        "bare": {"NoDrain", "NoHPA"},
        "asleep": {"CannotWake"},
        "lost": {"NoScheduler"},
        "misspelt": {"InvalidSetting"},
        "unlabelled": {"NotAGroup"},
        "shared": {"AmbiguousSelector"},
    }
    warnings = found(cli, "warning", "doctor dropped")
    kept = "tolerance" in sandbox.get("hpa", "dropped", namespace)["spec"]["behavior"]["scaleUp"]
    assert warnings.keys() == {"dropped"}
    assert {"NoProbe", "ReplicasInManifest"} <= warnings["dropped"]
    assert ("ToleranceDropped" in warnings["dropped"]) is not kept


def test_preflight_says_that_a_group_at_zero_will_never_wake(sandbox, namespace, cli):
    sandbox.apply(never_scheduled([*manifests.scheduler(), *group("gpu", replicas=0)]), namespace)
    said = cli.refused("doctor -A")
    cure = f"attach deployment/gpu -n {namespace} --min 0 --apply"
    assert "an HPA never scales up from 0" in said
    assert cure in said
    cli.ok(cure)
    assert "CannotWake" not in found(cli, "fault")["gpu"]


def test_an_hpa_on_a_dask_worker_group_is_a_fault_with_its_reason(sandbox, namespace, cli):
    assert "0 faults" in cli.ok("doctor")
    (hpa,) = manifests.hpa("default")
    hpa["spec"]["scaleTargetRef"] = {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskWorkerGroup",
        "name": "a",
    }
    del hpa["spec"]["metrics"]
    sandbox.apply(hpa, namespace)
    assert "DaskWorkerGroup a, which gives an HPA no selector" in cli.refused("doctor")


def test_a_right_that_the_adapter_lacks_is_named(sandbox, namespace, cli):
    sandbox.apply(never_scheduled(group("workers")), namespace)
    assert "install" not in found(cli, "fault")
    rules = sandbox.get("clusterrole", "dask-hpa")["rules"]
    fewer = [rule for rule in rules if "deployments/scale" not in rule["resources"]]
    sandbox.patch("clusterrole", "dask-hpa", None, {"rules": fewer})
    try:
        wait_for(
            lambda: f"may not patch deployments/scale in {namespace}" in cli.run("doctor").output, "a fault"
        )
    finally:
        sandbox.patch("clusterrole", "dask-hpa", None, {"rules": rules})


def test_a_deleted_state_config_map_is_named(sandbox, adapter, cli):
    lost = next(thing for thing in adapter.objects if thing["metadata"]["name"].endswith("-state-3"))
    assert "NoState" not in cli.run("doctor").output
    sandbox.delete("configmap", lost["metadata"]["name"], lost["metadata"]["namespace"])
    try:
        assert "lacks configmap/dask-hpa-state-3" in cli.run("doctor").output
    finally:
        sandbox.apply([lost])


async def test_the_report_needs_only_the_view_role_and_says_what_is_missing(sandbox, adapter, namespace):
    sandbox.apply(never_scheduled(group("workers")), namespace)
    wait_for(lambda: adapter.decision(namespace, "workers"), "the adapter to see the group")
    async with connect(str(namespace_user(sandbox, namespace, "view"))) as kube:
        (listed,) = (await fetch_report(kube, namespace)).items
        assert listed.name == "workers"
        with pytest.raises(NoSuchGroup, match=names.SCHEDULER_LABEL):
            await fetch_report(kube, namespace, "other")
        with pytest.raises(KubeError, match="you may not read dask-hpa's report across the cluster"):
            await fetch_report(kube, None)


@pytest.fixture
def custom_api(sandbox, adapter):
    """Lets a test remove or redirect the custom API, and puts it back."""
    yield [f"{version}.{names.CUSTOM_API}" for version in ("v1beta2", "v1beta1")]
    sandbox.kubectl("delete", "apiservice", f"v1beta2.{names.CUSTOM_API}", "--ignore-not-found")
    sandbox.apply([thing for thing in adapter.objects if thing["kind"] == "APIService"])
    adapter.wait_until_available()


def test_commands_use_the_external_api_when_the_custom_one_is_not_ours(sandbox, namespace, cli, custom_api):
    sandbox.apply(never_scheduled([*manifests.scheduler(), *group("old"), *manifests.workers()]), namespace)
    sandbox.patch(
        "apiservice", custom_api[0], None, {"spec": {"service": {"port": sandbox.addresses.free_port()}}}
    )
    wait_for(lambda: found(cli, "fault").get("install") == {"APIUnavailable"}, "the API to be down")

    sandbox.kubectl("delete", "apiservice", *custom_api)
    wait_for(lambda: "install" not in found(cli, "fault"), "the API to be gone")
    assert {"WrongAPI", "StaleScheduler"} <= found(cli, "fault")["old"]
    cli.ok("attach workers --max 2 --apply")
    assert sandbox.get("hpa", "workers", namespace)["spec"]["metrics"][0]["type"] == "External"


def test_a_custom_api_with_only_the_older_version_will_do(sandbox, namespace, cli, custom_api):
    """prometheus-adapter registers no v1beta2."""
    sandbox.apply(never_scheduled([*manifests.scheduler(), *manifests.workers()]), namespace)
    sandbox.kubectl("delete", "apiservice", custom_api[0])
    wait_for(lambda: not sandbox.rest.answers(f"/apis/{names.CUSTOM_API}/v1beta2"), "v1beta2 to be gone")
    cli.ok("attach workers --max 2 --apply")
    assert sandbox.get("hpa", "workers", namespace)["spec"]["metrics"][0]["type"] == "Object"
    assert "WrongAPI" not in found(cli, "fault")["workers"]
