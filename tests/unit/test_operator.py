"""The Deployment that stands in for a DaskWorkerGroup, and `prepare` and `adapt` before any cluster."""

import copy
import json
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest

import dask_hpa
from dask_hpa import names
from dask_hpa.attach.operator.objects import is_settled, worker_deployment
from dask_hpa.attach.restarts import workers_in
from dask_hpa.attach.scheduler import LOADER, POD_UID, PRELOAD, SOURCE, UID_VARIABLE, has_probe, packed_probe

CLUSTER = {"metadata": {"name": "dask", "labels": {"team": "a", "tier": "cluster"}}}
HANDLED = "kopf.zalando.org/last-handled-configuration"


def group(annotations=None, env=None, replicas=2):
    metadata = {"name": "dask-gpu", "namespace": "ns", "uid": "1", "annotations": annotations or {}}
    worker = {
        "replicas": replicas,
        "metadata": {"labels": {"tier": "worker", "dask.org/workergroup-name": "dask-gpu"}},
        "spec": {"containers": [{"name": "worker", "env": env}]},
    }
    kind = {"apiVersion": "kubernetes.dask.org/v1", "kind": "DaskWorkerGroup"}
    return kind | {"metadata": metadata, "spec": {"cluster": "dask", "worker": worker}}


def cluster_spec(args=("dask", "scheduler"), env=None):
    def role(name, words):
        return {"spec": {"containers": [{"name": name, "args": list(words), "env": env}]}}

    roles = {"scheduler": role("scheduler", args), "worker": role("worker", ["dask", "worker"])}
    return {"kind": "DaskCluster", "metadata": {"name": "dask"}, "spec": roles}


def scheduler_of(spec):
    return spec["spec"]["scheduler"]["spec"]["containers"][0]


def variables(container):
    return {item["name"]: item.get("value", item.get("valueFrom")) for item in container["env"]}


def test_the_pods_keep_their_labels_except_the_one_that_the_operator_counts():
    notes = {HANDLED: "{}", names.PRIORITY: "2", "example.com/owner": "ann"}
    made = worker_deployment(CLUSTER, group(notes), 2)
    pod = made["spec"]["template"]["metadata"]
    assert pod["labels"] == {
        "team": "a",
        "tier": "worker",
        "dask.org/cluster-name": "dask",
        "dask.org/component": "worker",
        "sidecar.istio.io/inject": "false",
        "dask-hpa/worker-group": "dask-gpu",
    }
    assert "dask.org/workergroup-name" not in made["metadata"]["labels"]
    assert pod["annotations"] == {"example.com/owner": "ann"}
    assert made["metadata"]["annotations"][names.PRIORITY] == "2"


def test_each_pod_has_its_own_name_and_the_users_address_wins():
    def of(env):
        pod = worker_deployment(CLUSTER, group(env=env), 1)["spec"]["template"]["spec"]
        return variables(pod["containers"][0])

    assert of(None) == {
        "DASK_WORKER_NAME": {"fieldRef": {"fieldPath": "metadata.name"}},
        "DASK_SCHEDULER_ADDRESS": "tcp://dask-scheduler.ns.svc.cluster.local:8786",
    }
    assert (
        of([{"name": "DASK_SCHEDULER_ADDRESS", "value": "tls://x:1"}])["DASK_SCHEDULER_ADDRESS"]
        == "tls://x:1"
    )


def test_a_group_is_settled_only_when_the_operator_has_handled_its_present_size():
    handled = {HANDLED: json.dumps({"spec": {"worker": {"replicas": 2}}})}
    assert is_settled(group(handled))
    assert not is_settled(group(handled, replicas=3))
    assert not is_settled(group(handled | {"kopf.zalando.org/daskworkergroup_create": "{}"}))
    assert not is_settled(group())
    assert not is_settled(group({HANDLED: "{"}))


def test_prepare_needs_no_volume_and_can_run_twice():
    spec = cluster_spec()
    assert dask_hpa.prepare(spec) is spec
    pod = spec["spec"]["scheduler"]["spec"]
    assert has_probe(pod)
    assert "volumes" not in pod
    assert "volumeMounts" not in scheduler_of(spec)
    assert variables(scheduler_of(spec)) == {SOURCE: packed_probe(), POD_UID: UID_VARIABLE["valueFrom"]}
    assert dask_hpa.prepare(copy.deepcopy(spec)) == spec


def test_prepare_keeps_the_users_preloads_and_leaves_shared_variables_alone():
    shared = [{"name": PRELOAD, "value": "mine"}]
    spec = dask_hpa.prepare(cluster_spec(env=shared))
    assert variables(scheduler_of(spec))[PRELOAD] == "mine"
    assert spec["spec"]["worker"]["spec"]["containers"][0]["env"] == [{"name": PRELOAD, "value": "mine"}]


@pytest.mark.parametrize("in_shell", [False, True])
def test_prepare_joins_a_preload_flag(in_shell):
    words = ["dask", "scheduler", "--preload", "mine"]
    spec = dask_hpa.prepare(cluster_spec(["sh", "-c", " ".join(words)] if in_shell else words))
    args = scheduler_of(spec)["args"]
    assert (shlex.split(args[2]) if in_shell else args) == [*words[:2], f"--preload={LOADER}", *words[2:]]
    assert dask_hpa.prepare(copy.deepcopy(spec)) == spec


@pytest.mark.parametrize("spec", ["cluster.yaml", None, {}, cluster_spec() | {"kind": "DaskJob"}])
def test_prepare_refuses_what_is_no_cluster(spec):
    with pytest.raises(dask_hpa.Refusal, match="takes a DaskCluster"):
        dask_hpa.prepare(spec)


def test_a_refused_spec_is_unchanged():
    spec = cluster_spec(["/start.sh"], env=[{"name": "DASK_INTERNAL_INHERIT_CONFIG", "value": "e30="}])
    before = copy.deepcopy(spec)
    with pytest.raises(dask_hpa.Refusal, match=r"DaskCluster dask.*hides its command"):
        dask_hpa.prepare(spec)
    assert spec == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"minimum": -1}, "minimum must be"),
        ({"maximum": 0}, "maximum must be"),
        ({"maximum": float("inf")}, "whole number"),
        ({"minimum": 3, "maximum": 2}, "at least the minimum"),
        ({"prefer": "fast"}, 'prefer must be "cost"'),
        ({"group": "a/b"}, "not a worker group's name"),
    ],
)
def test_adapt_refuses_bad_arguments(arguments, words):
    cluster = SimpleNamespace(name="dask", namespace="ns", scheduler_comm=None, sync=None)
    with pytest.raises(ValueError, match=words):
        dask_hpa.adapt(cluster, **arguments)


def test_adapt_refuses_other_kinds_of_cluster():
    with pytest.raises(TypeError, match="KubeCluster, not str"):
        dask_hpa.adapt("dask", 1, 2)


def test_workers_are_found_by_address_or_by_name():
    env = [{"name": "DASK_WORKER_NAME", "value": "old"}]
    pod = {
        "metadata": {"name": "old-x2k9p"},
        "spec": {"containers": [{"env": env}]},
        "status": {"podIP": "10.0.0.1"},
    }
    workers = {
        "here": {"host": "10.0.0.1", "name": 0},
        "named": {"host": "old.ns", "name": "old-1"},
        "after its pod": {"host": "old.ns", "name": "old-x2k9p"},
        "other": {"host": "10.0.0.2", "name": "older"},
    }
    assert list(workers_in({"workers": workers}, [pod])) == ["here", "named", "after its pod"]


def test_importing_the_package_loads_nothing_else():
    code = "import sys, dask_hpa; print([m for m in sys.modules if m.startswith(('dask', 'kr8s'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "['dask_hpa']"
