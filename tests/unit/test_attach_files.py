"""`attach -f`, up to the files that it writes. The end-to-end tests build and apply them."""

import contextlib
import json
import re

import pytest
import yaml
from click.testing import CliRunner

from dask_hpa.attach.component import plan_component
from dask_hpa.attach.manifests import read_manifests
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import Refusal
from dask_hpa.attach.operator.files import plan_group_component
from dask_hpa.attach.options import Options
from dask_hpa.attach.patches import deployment_patches
from dask_hpa.cli import main
from tests.e2e.support import manifests

OBJECTS = [*manifests.scheduler(probe=False), *manifests.workers(labelled=False, drain=False)]
YAML = yaml.safe_dump_all(OBJECTS)
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


def attach(folder, content, *flags):
    arguments = ["attach", "-f", "-", "--output-dir", str(folder), "--max", "4", *flags]
    return CliRunner().invoke(main, arguments, input=content, catch_exceptions=False)


def written(folder, content, *flags):
    result = attach(folder, content, *flags)
    assert result.exit_code == 0, result.output
    return {file.name: yaml.safe_load(file.read_text()) for file in folder.iterdir()}


@pytest.mark.parametrize(
    "content",
    [
        yaml.safe_dump(LIST),
        json.dumps(LIST, indent="\t"),
        json.dumps(OBJECTS),
        "\n".join(map(json.dumps, OBJECTS)),
        b"\xef\xbb\xbf" + YAML.replace("\n", "\r\n").encode(),
        YAML.encode("utf-16"),
        "\ufeff" + YAML.replace("---\n", "\ufeff---\n"),
        "Pulled: chart:1\nDigest: sha256:0\n---\n# Source: empty.yaml\n---\n" + YAML + "---\n",
        YAML + "---\nkind: CustomResourceDefinition\nenum:\n- =\n- 2026-13-45\n",
    ],
    ids=["list", "json", "array", "lines", "windows", "utf-16", "joined", "helm", "odd-scalars"],
)
def test_every_form_of_the_same_manifests_gives_the_same_component(tmp_path, content):
    assert written(tmp_path / "variant", content) == written(tmp_path / "plain", YAML)


def test_labels_shared_by_an_alias_do_not_put_ours_in_the_selector(tmp_path):
    (group,) = manifests.workers(labelled=False, drain=False)
    group["spec"]["selector"]["matchLabels"] = group["spec"]["template"]["metadata"]["labels"]
    text = yaml.safe_dump_all([*OBJECTS[:2], group])
    assert "*id001" in text
    assert "selector" not in written(tmp_path, text)["patch-deployment-workers.yaml"]["spec"]


def twin():
    (other,) = manifests.workers(labelled=False, drain=False)
    other["metadata"]["name"] = "gpu"
    return yaml.safe_dump_all([*OBJECTS, other])


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "flags", "said"),
    [
        (twin(), ["deployment/gpu"], "overlaps that of deployment/workers.* one release for each group"),
        (twin(), [], "say which of workers, gpu"),
        (YAML, ["deployment/nope"], "no Deployment nope in standard input; it has scheduler, workers"),
        (YAML, ["deployment/scheduler", "--scheduler=scheduler"], "it runs a Dask scheduler"),
        (YAML, ["statefulset/workers"], "only a Deployment"),
        (YAML, ["--min=5"], "--max must be at least"),
        (YAML, ["--via=keda"], "pass -n"),
        (YAML, ["--scheduler=a,b=c"], "the name of a Service"),
        (YAML, ["--scale-down-window=2h"], "from 0 to 3600"),
        (YAML + "---\n" + YAML, [], "twice"),
        (yaml.safe_dump_all([*OBJECTS, *manifests.hpa()]), [], "has an autoscaler already"),
        (YAML.replace("name: workers", "name: ../x"), [], "not a valid name"),
        (YAML.replace("replicas: 1", "replicas: many"), [], r"not a valid Deployment.*spec.replicas"),
        (YAML.replace("annotations: {}", "annotations: {dask-hpa/memory: 4}"), [], "dask-hpa/memory is"),
        ("a: 1\nb: {{ .Values.b }}\n", [], "line 2.*helm template"),
        (b"# caf\xe9\n" + YAML.encode(), [], "line 1: this is not UTF-8"),
        ("worker: {replicas: 3}", [], "no Kubernetes object"),
        ("", [], "holds no Deployment"),
        ("[" * 5000, [], "nested too deeply"),
        (BOMB, [], "expands too far"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_input_is_refused_with_its_cause_and_writes_nothing(tmp_path, content, flags, said):
    result = attach(tmp_path / "out", content, *flags)
    assert result.exit_code != 0
    assert re.search(said, result.output), result.output
    assert not (tmp_path / "out").exists()


def places(value):
    """Each parent and key below it."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def as_file(content):
    return NamespaceObjects(None, read_manifests(json.dumps(content).encode(), "file"), "file")


def with_hook(hook):
    objects = json.loads(json.dumps(OBJECTS))
    objects[-1]["spec"]["template"]["spec"]["containers"][0]["lifecycle"] = {"preStop": hook}
    return objects


@pytest.mark.parametrize(
    "hook",
    [{"exec": {"command": "sleep 5"}}, {"exec": "bye"}, {"exec": {"command": [["a"]]}}, {"sleep": 5}, "bye"],
    ids=str,
)
def test_a_hook_of_the_wrong_type_is_refused_and_not_mangled(tmp_path, hook):
    result = attach(tmp_path, json.dumps(with_hook(hook)))
    assert result.exit_code == 1
    assert re.search("deployment/workers is not a valid Deployment.*preStop", result.output), result.output


@pytest.mark.parametrize("wrong", [["x"], {"x": []}, "x", 7], ids=str)
def test_no_field_of_the_wrong_type_gives_a_traceback(tmp_path, wrong):
    objects = with_hook({"exec": {"command": ["bye"]}})
    worker = objects[-1]["spec"]["template"]["spec"]
    worker["containers"][0] |= {
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        "livenessProbe": {"httpGet": {"port": "http", "httpHeaders": [{"name": "a", "value": "b"}]}},
    }
    worker["volumes"] = [{"name": "data", "configMap": {"name": "data"}}]
    objects[-1]["spec"]["strategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}
    rule = {"ports": [{"port": 1}], "from": [{"podSelector": {"matchLabels": {"a": "b"}}}]}
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["scheduler"]}]}
    objects.append({"kind": "NetworkPolicy", "spec": {"podSelector": selector, "ingress": [rule]}})
    refused = 0
    for parent, key in list(places(objects)):
        right, parent[key] = parent[key], wrong
        try:
            read = as_file(objects)
            _, plan = plan_component(read, "workers", Options(maximum=2, probe=True), tmp_path)
            for change in plan.changes:
                if change.before:
                    deployment_patches(change.before, change.after)
        except Refusal:
            refused += 1
        parent[key] = right
    assert refused > 20


def test_a_kustomization_of_the_users_is_never_overwritten(tmp_path):
    (tmp_path / "kustomization.yaml").write_text("resources: []\n")
    assert "not written by attach" in attach(tmp_path, YAML).output
    assert [file.read_text() for file in tmp_path.iterdir()] == ["resources: []\n"]


def test_a_folder_serves_one_namespace_and_its_broken_scripts_are_written_anew(tmp_path):
    def within(namespace):
        return json.dumps(
            [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in OBJECTS]
        )

    files = written(tmp_path, within("team"))
    assert "another namespace" in attach(tmp_path, within("other")).output
    with (tmp_path / "configmap-dask-hpa-scripts.yaml").open("a") as scripts:
        scripts.write("<<<<<<< ours\n")
    assert written(tmp_path, within("team")) == files


def test_moving_to_keda_drops_the_hpa_and_leaves_zero_to_keda(tmp_path):
    written(tmp_path, YAML)
    files = written(tmp_path, YAML, "--via=keda", "-n", "team", "--min=0")
    assert files["kustomization.yaml"]["resources"] == [
        "configmap-dask-hpa-scripts.yaml",
        "scaledobject-workers.yaml",
        "triggerauthentication-workers.yaml",
    ]
    spec = files["scaledobject-workers.yaml"]["spec"]
    assert spec["minReplicaCount"] == 0
    assert "dask-hpa/scale-to-zero" not in files["patch-deployment-workers.yaml"]["metadata"]["annotations"]
    url = "https://dask-hpa.dask-hpa.svc:8443/keda/v1/namespaces/team/groups/workers"
    assert spec["triggers"][0]["metadata"]["url"] == url


@pytest.mark.parametrize(("via", "kind"), [("custom", "horizontalpodautoscaler"), ("keda", "scaledobject")])
def test_a_withheld_metric_does_not_degrade_an_argo_application(tmp_path, via, kind):
    autoscaler = written(tmp_path, YAML, "--via", via, "-n", "team")[f"{kind}-workers.yaml"]
    assert autoscaler["metadata"]["annotations"]["argocd.argoproj.io/ignore-healthcheck"] == "true"


def test_the_probe_is_the_default_and_declining_it_is_remembered(tmp_path):
    probe = "patch-deployment-scheduler.yaml"
    assert attach(tmp_path / "default", YAML).stderr == ""
    assert (tmp_path / "default" / probe).exists()
    assert "deleted before it is emptied" in attach(tmp_path / "off", YAML, "--no-probe").stderr
    assert probe not in written(tmp_path / "off", YAML)
    assert probe in written(tmp_path / "off", YAML, "--probe")


def test_a_probe_that_cannot_be_added_stops_only_those_who_insist(tmp_path):
    no_scheduler = yaml.safe_dump_all(OBJECTS[1:])
    result = attach(tmp_path, no_scheduler)
    assert result.exit_code == 0
    assert re.search(r"deleted before it is emptied.*preload /opt/dask-hpa/probe.py", result.stderr)
    assert attach(tmp_path, no_scheduler, "--probe").exit_code == 1


def test_a_schedule_is_set_by_its_flag(tmp_path):
    def schedule(*flags):
        notes = written(tmp_path, YAML, *flags)["patch-deployment-workers.yaml"]["metadata"]["annotations"]
        return notes.get("dask-hpa/schedule")

    period = '{start: "0 8 * * *", end: "0 18 * * *", timezone: UTC, pods: 2}'
    assert schedule("--schedule", period) == schedule() == period
    assert schedule("--schedule=off") is None
    assert "add end" in attach(tmp_path, YAML, '--schedule={start: "0 8 * * *"}').output


@pytest.mark.parametrize("wrong", [["x"], {"x": []}, "x", 7, None], ids=str)
def test_no_wrong_field_of_a_dask_cluster_gives_a_traceback(tmp_path, wrong):
    def role(name):
        container = {"name": name, "args": ["dask", name], "env": [{"name": "A", "value": "b"}]}
        return {"metadata": {"annotations": {"a": "b"}}, "spec": {"containers": [container]}, "service": {}}

    cluster = {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskCluster",
        "metadata": {"name": "dask", "namespace": "team", "labels": {"a": "b"}},
        "spec": {name: role(name) for name in ("scheduler", "worker")},
    }
    planned = 0
    for parent, key in list(places(cluster)):
        right, parent[key] = parent[key], wrong
        with contextlib.suppress(Refusal):
            read = as_file(cluster)
            planned += bool(plan_group_component(read, None, Options(maximum=2), tmp_path))
        parent[key] = right
    assert planned
