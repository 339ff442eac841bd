"""The chart on a real API server. Each test first installs or upgrades it with the values that it needs."""

import base64
import json

import pytest
import yaml

from dask_hpa import names
from dask_hpa.sandbox.rest import ApiError, Rest
from dask_hpa.sandbox.waiting import SandboxError, wait_for
from tests.e2e import serving
from tests.e2e.serving import CUSTOM, EXTERNAL, NAME, STATUS, Replica, decision
from tests.e2e.support.cluster import Sandbox

OURS = {names.SCHEDULER_LABEL: "scheduler"}
GATEWAY = {"app.kubernetes.io/component": "dask-worker", "gateway.dask.org/cluster": "c"}
CUSTOM_SERVICE, EXTERNAL_SERVICE = "v1beta2.custom.metrics.k8s.io", "v1beta1.external.metrics.k8s.io"


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox() as sandbox:
        sandbox.kubectl("apply", "-f", serving.CHART.parents[1] / "manifests/namespace.yaml")
        sandbox.create_namespace("team")
        yield sandbox


def as_adapter(sandbox):
    """Answers a dry run with its refusal, or with "" when it is allowed."""
    token = sandbox.rest.call("POST", sandbox.url("sa", NAME, NAME) + "/token", {})["status"]["token"]
    plane = sandbox.control_plane
    rest = Rest(sandbox.addresses.node, plane.port, plane.authority.certificate, token)

    def refusal(method, url, body=None):
        try:
            rest.call(method, url if method == "GET" else f"{url}?dryRun=All", body)
        except ApiError as error:
            return str(error)
        return ""

    return refusal


def create_pod(sandbox, name, labels):
    metadata = {"name": name, "labels": labels, "annotations": {"theirs": "kept", names.PROTECTED: "x"}}
    spec = {"nodeSelector": {"no": "node"}, "containers": [{"name": "worker", "image": "none"}]}
    sandbox.rest.call("POST", sandbox.url("pods", "team"), {"metadata": metadata, "spec": spec})
    return sandbox.url("pods", "team", name)


def test_discovery_is_whole_with_no_dask_and_an_upgrade_keeps_the_state(sandbox):
    values = {"apis": {"external": True, "status": True}}
    serving.helm_install(sandbox, **values)
    serving.route_to_this_machine(sandbox)
    with Replica(sandbox, port=serving.PORT) as first:
        serving.wait_until_available(sandbox)
        for root in (CUSTOM, EXTERNAL, STATUS):
            resources = sandbox.rest.call("GET", root)["resources"]
            assert resources
            assert all(resource["verbs"] == ["get"] and "singularName" in resource for resource in resources)
        first.store.put(decision("team", "cpu", None, "the scheduler is down"))

    with Replica(sandbox, first.store, port=serving.PORT):
        serving.wait_until_available(sandbox)
        wait_for(lambda: "Stale" not in json.dumps(discovery(sandbox)), "aggregated discovery")
        assert "dask_desired_workers" in sandbox.kubectl("api-resources")
        sandbox.create_namespace("unrelated")
        sandbox.delete("namespace", "unrelated")

        sandbox.patch("lease", NAME, NAME, {"spec": {"holderIdentity": "someone"}})
        sandbox.patch("configmap", f"{NAME}-state-0", NAME, {"binaryData": {"v1.json.gz": "AAAA"}})
        before = written_by_the_adapter(sandbox)
        serving.helm_install(sandbox, **values, logLevel="debug")
        assert written_by_the_adapter(sandbox) == before
        wait_for(lambda: not sandbox.find("namespace", "unrelated"), "the namespace to go")
    assert len(sandbox.items("pods", NAME)) >= 2, "the restricted Pod Security level refused the pods"


def discovery(sandbox):
    return sandbox.rest.call(
        "GET", "/apis", accept="application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
    )


def written_by_the_adapter(sandbox):
    return (
        sandbox.get("secret", f"{NAME}-tls", NAME)["data"],
        sandbox.get("lease", NAME, NAME)["spec"],
        sandbox.get("configmap", f"{NAME}-state-0", NAME)["binaryData"],
        # A wipe that the adapter had mended would show in the time of the field's last write.
        [(each["spec"]["caBundle"], ca_bundle_writes(each)) for each in serving.our_api_services(sandbox)],
    )


def ca_bundle_writes(api_service):
    return [entry for entry in api_service["metadata"]["managedFields"] if "f:caBundle" in str(entry)]


def test_the_default_rights_and_the_admission_policy_confine_the_adapter(sandbox):
    serving.helm_install(sandbox)
    refusal, url = as_adapter(sandbox), sandbox.url
    worker, stranger = create_pod(sandbox, "worker", OURS), create_pod(sandbox, "stranger", {})
    marks = {names.DELETION_COST: "-100", names.OUR_COST: "-100", names.PROTECTED: None, **names.PROTECTIONS}
    mark = {"metadata": {"annotations": marks}}

    wait_for(lambda: "only pods with the label" in refusal("PATCH", stranger, mark), "the policy")
    assert "only pods with the label" in refusal("PATCH", stranger, {"metadata": {"labels": OURS}})
    assert refusal("PATCH", worker, mark) == refusal("DELETE", worker) == ""
    assert "only pods with the label" in refusal("DELETE", stranger)
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "1"}
    for patch in (
        {"metadata": {"annotations": {"theirs": "changed"}}},
        {"metadata": {"annotations": {"theirs": None}}},
        {"metadata": {"annotations": None}},
        {"metadata": {"annotations": {"new": "x"}}},
        {"metadata": {"labels": {"new": "x"}}},
        {"metadata": {"finalizers": ["example.com/stay"]}},
        {"metadata": {"ownerReferences": [owner]}},
        {"spec": {"activeDeadlineSeconds": 1}},
    ):
        assert "only its own annotations" in refusal("PATCH", worker, patch), patch
    sandbox.patch("pod", "stranger", "team", mark)  # Other users are not bound.

    api_service = url("apiservices", None, CUSTOM_SERVICE)
    assert refusal("PATCH", api_service, {"spec": {"caBundle": base64.b64encode(b"x").decode()}}) == ""
    for spec in ({"service": {"name": "other"}}, {"insecureSkipTLSVerify": True, "caBundle": None}):
        assert "only the caBundle" in refusal("PATCH", api_service, {"spec": spec})

    deployment = url("deployments", NAME, NAME)
    assert refusal("PATCH", f"{deployment}/scale", {"spec": {"replicas": 3}}) == ""
    for call in (
        ("PATCH", deployment, {"spec": {"replicas": 3}}),
        ("POST", url("pods", "team"), {}),
        ("GET", url("secrets", NAME)),
        ("GET", url("secrets", NAME, f"sh.helm.release.v1.{NAME}.v1")),
        ("GET", url("configmaps", "team", "kube-root-ca.crt")),
        ("GET", url("configmaps", NAME)),
        ("PATCH", url("configmaps", NAME, "kube-root-ca.crt"), {}),
        ("PATCH", url("apiservices", None, "v1.apps"), {}),
        ("PATCH", url("apiservices", None, EXTERNAL_SERVICE), {}),
        ("POST", url("leases", NAME), {"metadata": {"name": "another"}}),
    ):
        assert f'User "{serving.ACCOUNT}" cannot' in refusal(*call), call


def test_listed_namespaces_and_reaping_narrow_and_widen_the_rights(sandbox):
    serving.helm_install(sandbox, watchNamespaces=["team"], gateway="reap")
    refusal, url = as_adapter(sandbox), sandbox.url
    gateway = create_pod(sandbox, "gateway-worker", GATEWAY)
    scheduler = create_pod(
        sandbox, "gateway-scheduler", GATEWAY | {"app.kubernetes.io/component": "dask-scheduler"}
    )

    wait_for(lambda: refusal("DELETE", gateway) == "", "the new policy")
    assert refusal("DELETE", create_pod(sandbox, "dropped", OURS)) == ""
    wait_for(lambda: "only pods with the label" in refusal("DELETE", scheduler), "the policy")
    assert "only pods with the label" in refusal(
        "PATCH", gateway, {"metadata": {"annotations": {names.OUR_COST: "1"}}}
    )
    for resource in ("pods", "deployments", "replicasets", "hpa"):
        assert refusal("GET", url(resource, "team")) == ""
        assert "403" in refusal("GET", url(resource, "default"))
        assert "403" in refusal("GET", url(resource))


def test_an_api_that_belongs_to_another_adapter_is_left_alone(sandbox):
    serving.helm_install(sandbox)
    spec = {
        "group": names.EXTERNAL_API,
        "version": "v1beta1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    spec["service"] = {"namespace": "keda", "name": "keda-metrics", "port": 443}
    sandbox.rest.call(
        "POST", sandbox.url("apiservices"), {"metadata": {"name": EXTERNAL_SERVICE}, "spec": spec}
    )

    with pytest.raises(
        SandboxError, match=r"belongs to the Service keda/keda-metrics.*Set apis\.external=false"
    ):
        serving.helm_install(sandbox, apis={"external": True})

    # With every right to do so, the adapter still does not write its CA there.
    admin = sandbox.kubectl(
        "create",
        "clusterrolebinding",
        "all",
        "--clusterrole=cluster-admin",
        f"--user={serving.ACCOUNT}",
        "-o",
        "name",
    )
    serving.helm_install(sandbox, admissionPolicy=False, apis={"custom": False, "status": True})
    with Replica(sandbox, port=serving.PORT):
        # Ours comes after theirs in the adapter's round.
        wait_for(lambda: sandbox.get("apiservice", "v1.status.dask-hpa.io")["spec"].get("caBundle"), "our CA")
    assert sandbox.get("apiservice", EXTERNAL_SERVICE)["spec"] == spec
    sandbox.kubectl("delete", admin.strip())
    sandbox.delete("apiservice", EXTERNAL_SERVICE)


def test_uninstalling_leaves_nothing_behind(sandbox):
    def left():
        kinds = "apiservices,clusterroles,rolebindings,validatingadmissionpolicies,secrets,leases,cm"
        return [name for name in sandbox.kubectl("get", kinds, "-A", "-o", "name").split() if NAME in name]

    serving.helm_install(sandbox, apis={"external": True, "status": True}, networkPolicy={"enabled": True})
    assert len(serving.our_api_services(sandbox)) == 4
    assert left()
    sandbox.helm("uninstall", NAME, "-n", NAME)
    assert serving.our_api_services(sandbox) == []
    assert left() == []


def test_the_plain_manifests_show_no_drift_once_the_adapter_has_written(sandbox):
    def type_checks():
        return [each.get("status", {}) for each in sandbox.items("validatingadmissionpolicies")]

    sandbox.helm("uninstall", NAME, "-n", NAME, "--ignore-not-found")
    objects = list(yaml.safe_load_all((serving.CHART.parents[1] / "manifests/dask-hpa.yaml").read_text()))
    listing = json.dumps(
        {
            "apiVersion": "v1",
            "kind": "List",
            "items": [each for each in objects if each["kind"] != "Deployment"],
        }
    )
    sandbox.kubectl("apply", "--server-side", "-f", "-", stdin=listing)
    write = {"binaryData": {"v1.json.gz": "AAAA"}}
    sandbox.patch("configmap", f"{NAME}-state-0", NAME, write)
    sandbox.kubectl("apply", "--server-side", "-f", "-", stdin=listing)
    assert sandbox.get("configmap", f"{NAME}-state-0", NAME).items() >= write.items()
    with Replica(sandbox):
        wait_for(
            lambda: all("caBundle" in each["spec"] for each in serving.our_api_services(sandbox)), "the CA"
        )
    wait_for(
        lambda: all("observedGeneration" in status for status in type_checks()), "the policies' type checks"
    )
    assert [status.get("typeChecking", {}) for status in type_checks()] == [{}, {}]
    # A second manager conflicts wherever the cluster's value is not the manifest's.
    sandbox.kubectl("diff", "--server-side", "--field-manager=gitops", "-f", "-", stdin=listing)
    sandbox.kubectl("delete", "-f", "-", stdin=listing)
