import dataclasses
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from dask_hpa import names
from dask_hpa.cli.serve import command as serve
from dask_hpa.config import Config
from dask_hpa.sandbox.tools import tool
from dask_hpa.server.api.certificates import API_SERVICES
from dask_hpa.server.learnt.shard import SHARDS

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/dask-hpa"
ALL_APIS = {"custom": True, "external": True, "status": True}
NO_APIS = dict.fromkeys(ALL_APIS, False)


def template(*flags, **values):
    command = [tool("helm"), "template", "dask-hpa", CHART, "--namespace=dask-hpa", "--values=-", *flags]
    done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return done.stdout


def render(*flags, **values):
    return [document for document in yaml.safe_load_all(template(*flags, **values)) if document]


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def pod(objects):
    return of_kind(objects, "Deployment")[0]["spec"]["template"]["spec"]


def rules(objects, resource):
    roles = of_kind(objects, "Role") + of_kind(objects, "ClusterRole")
    return [rule for role in roles for rule in role["rules"] if resource in rule["resources"]]


def test_the_plain_manifests_are_the_chart():
    assert (ROOT / "deploy/manifests/dask-hpa.yaml").read_text() == template(), "run `make manifests`"
    built = subprocess.check_output([tool("kubectl"), "kustomize", ROOT / "deploy/manifests"])
    assert len(list(yaml.safe_load_all(built))) == len(render()) + 1


def test_nothing_rendered_changes_or_claims_what_the_adapter_writes():
    assert template(apis=ALL_APIS) == template(apis=ALL_APIS)
    objects = render(apis=ALL_APIS)
    for api_service in of_kind(objects, "APIService"):
        assert not {"caBundle", "insecureSkipTLSVerify"} & set(api_service["spec"])
    assert not {"data", "stringData"} & set(of_kind(objects, "Secret")[0])
    assert not of_kind(objects, "Lease"), "Argo CD would warn of it for good"


def test_host_networking_and_the_port_can_be_set():
    objects = render(hostNetwork=True, port=10251, httpPort=10252)
    spec = pod(objects)
    assert (spec["hostNetwork"], spec["dnsPolicy"]) == (True, "ClusterFirstWithHostNet")
    assert [port["containerPort"] for port in spec["containers"][0]["ports"]] == [10251, 10252]
    assert {"--port=10251", "--http-port=10252"} <= set(spec["containers"][0]["args"])
    assert of_kind(objects, "Service")[0]["spec"]["ports"][0]["port"] == 8443
    assert {each["spec"]["service"]["port"] for each in of_kind(objects, "APIService")} == {8443}


@pytest.mark.parametrize(
    ("flag", "port"),
    [
        ("--kube-version=v1.33.1-gke.1", 10250),
        ("--set=hostNetwork=true", 8443),
        ("--kube-version=v1.33.1-eks-1552ad0", 10251),
        ("--api-versions=vpcresources.k8s.aws/v1beta1", 10251),
    ],
)
def test_the_port_is_open_on_private_gke_and_is_never_a_shared_kubelets(flag, port):
    objects = render(flag)
    [container], [service] = pod(objects)["containers"], of_kind(objects, "Service")
    assert f"--port={port}" in container["args"]
    assert {"name": "https", "containerPort": port} in container["ports"]
    assert service["spec"]["ports"] == [{"name": "https", "port": 8443, "targetPort": "https"}]
    assert {each["spec"]["service"]["port"] for each in of_kind(objects, "APIService")} == {8443}


def test_each_shard_has_an_empty_config_map_and_the_rights_name_exactly_those():
    objects = render()
    maps, [rule] = of_kind(objects, "ConfigMap"), rules(objects, "configmaps")
    listed = [f"dask-hpa-state-{number}" for number in range(max(SHARDS, len(maps)))]
    assert [each["metadata"]["name"] for each in maps] == rule["resourceNames"] == listed
    assert not any({"data", "binaryData"} & set(each) for each in maps)


def test_no_api_means_no_api_service_and_no_right_to_patch_one():
    objects = render(apis=NO_APIS)
    assert not of_kind(objects, "APIService")
    assert [rule["verbs"] for rule in rules(objects, "apiservices")] == [["get", "list", "watch"]]


def test_the_chart_and_the_adapter_name_the_same_things():
    objects = render(apis=ALL_APIS)
    registered = {each["metadata"]["name"] for each in of_kind(objects, "APIService")}
    assert registered == {path.rpartition("/")[2] for path in API_SERVICES}
    [policy] = [each for each in of_kind(objects, "ValidatingAdmissionPolicy") if "variables" in each["spec"]]
    [ours] = [each["expression"] for each in policy["spec"]["variables"] if each["name"] == "ours"]
    written = {names.DELETION_COST, names.OUR_COST, names.PROTECTED, *names.PROTECTIONS}
    assert set(re.findall("'(.+?)'", ours)) == written
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert pod(objects)["containers"][0]["image"] == f"dask-hpa:{version}"


def test_every_setting_reaches_the_command():
    objects = render(
        watchNamespaces=["a", "123"],
        hpaPeriod=7.5,
        reaper="delete",
        reaperGrace=1_000_000,
        gateway="reap",
        allowHostNetwork=True,
        dialService=True,
        publicMetrics=True,
        apis=NO_APIS,
        port=9443,
        httpPort=9080,
        logLevel="debug",
        keda={"tokenSecret": "token"},
        tls={"certManager": True},
    )
    subcommand, *args = pod(objects)["containers"][0]["args"]
    # The mounted files are not on this machine, so the flags are parsed and not converted.
    given, rest, _ = serve.make_parser(serve.context_class(serve)).parse_args(args)
    assert (subcommand, rest) == ("serve", [])
    assert {field.name for field in dataclasses.fields(Config)} - set(given) == {"host", "watch_namespaces"}
    assert given["watch_namespace"] == ["a", "123"]
    assert (float(given["hpa_period"]), float(given["reaper_grace"])) == (7.5, 1_000_000)


@pytest.mark.parametrize(
    ("values", "deletes"),
    [({}, True), ({"reaper": "report"}, False), ({"reaper": "report", "gateway": "reap"}, True)],
)
def test_pods_may_be_deleted_only_where_they_are_reaped(values, deletes):
    [rule] = rules(render(**values), "pods")
    assert ("delete" in rule["verbs"]) == deletes


def test_the_chart_and_the_command_have_the_same_defaults():
    given = serve.make_context("serve", pod(render())["containers"][0]["args"][1:]).params
    assert (
        (given["reaper"], given["public_metrics"])
        == (Config.reaper, Config.public_metrics)
        == ("delete", False)
    )


@pytest.mark.parametrize("tls", [{"certManager": True}, {"existingSecret": "mine", "caBundle": "PEM"}])
def test_a_mounted_certificate_needs_no_right_to_secrets_or_api_services(tls):
    objects = render(tls=tls)
    assert not rules(objects, "secrets") + rules(objects, "apiservices") + of_kind(objects, "Secret")
    [mounted] = [volume["secret"]["secretName"] for volume in pod(objects)["volumes"] if "secret" in volume]
    api_service = of_kind(objects, "APIService")[0]
    if "caBundle" in tls:
        assert (mounted, api_service["spec"]["caBundle"]) == ("mine", "UEVN")
    else:
        [serving] = [
            each for each in of_kind(objects, "Certificate") if each["spec"]["secretName"] == mounted
        ]
        assert serving["spec"]["dnsNames"] == ["dask-hpa.dask-hpa.svc"]
        source = api_service["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
        assert source == f"dask-hpa/{serving['metadata']['name']}"


def test_the_network_policy_opens_the_plain_port_only_to_listed_peers():
    def ingress(**settings):
        return of_kind(render(networkPolicy={"enabled": True, **settings}), "NetworkPolicy")[0]["spec"][
            "ingress"
        ]

    peers = [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]
    assert ingress() == [{"ports": [{"port": 10250}]}]
    assert ingress(httpFrom=peers)[1] == {"ports": [{"port": 10250}, {"port": 8080}], "from": peers}


def test_users_text_stays_text_and_leaves_the_selector_alone():
    text = 'a: "b"\n---\n{{ c }}'
    objects = render(
        podAnnotations={"note": text}, podLabels={"app.kubernetes.io/name": "x"}, watchNamespaces=["true"]
    )
    metadata = of_kind(objects, "Deployment")[0]["spec"]["template"]["metadata"]
    assert metadata["annotations"] == {"note": text}
    assert metadata["labels"]["app.kubernetes.io/name"] == "dask-hpa"
    assert "true" in [role["metadata"]["namespace"] for role in of_kind(objects, "Role")]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"api": {"custom": False}}, "api"),
        ({"apis": {"external": "yes"}}, "external"),
        ({"watchNamespaces": ["Team A"]}, "watchNamespaces"),
        ({"port": 443}, "port"),
        ({"port": 10250, "hostNetwork": True}, "the kubelet's"),
        ({"port": 8080}, "port and httpPort are the same"),
        ({"tls": {"existingSecret": "mine"}}, "tls.caBundle"),
        ({"tls": {"existingSecret": "mine", "caBundle": "x", "certManager": True}}, "exclude each other"),
    ],
)
def test_bad_values_are_named(values, named):
    with pytest.raises(ValueError, match=named):
        template(**values)


def test_an_old_cluster_is_told_to_do_without_the_admission_policy():
    with pytest.raises(ValueError, match="set admissionPolicy=false"):
        template("--kube-version=1.29.4")
    assert "ValidatingAdmissionPolicy" not in template("--kube-version=1.29.4", admissionPolicy=False)
    assert "ValidatingAdmissionPolicy" in template("--kube-version=v1.30.2-eks-1552ad0")


def test_the_manual_has_the_real_defaults():
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    rows = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", (ROOT / "docs/settings.md").read_text(), re.M)
    assert rows and all(values[name] == yaml.safe_load(default) for name, default in rows)


def test_the_workflows_pass_actionlint():
    workflows = sorted((ROOT / ".github/workflows").glob("*.yaml"))
    assert workflows
    done = subprocess.run([tool("actionlint"), *workflows], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
