"""Objects, shaped as Kubernetes writes them, on their way into the model."""

import msgspec
import pytest

from dask_hpa import clock
from dask_hpa.config import Config
from dask_hpa.kube import wire
from dask_hpa.model.cluster import Group, Pod, Settings
from dask_hpa.platforms import convert
from dask_hpa.platforms.nodes import Nodes

KUEUE = "kueue.x-k8s.io/admission"


@pytest.mark.parametrize(
    ("gates", "reason", "unschedulable"),
    [([KUEUE], "SchedulingGated", ""), ([], "SchedulingGated", ""), ([], "Unschedulable", "why")],
)
def test_a_gated_pod_is_not_unschedulable(gates, reason, unschedulable):
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": "why"}
    source = {
        "metadata": {"name": "a"},
        "spec": {"schedulingGates": [{"name": gate} for gate in gates]},
        "status": {"conditions": [condition]},
    }
    pod = convert.pod(msgspec.convert(source, wire.Pod))
    assert (pod.gates, pod.unschedulable) == (tuple(gates), unschedulable)


def test_any_group_learns_of_leaving_nodes_or_that_they_are_unseen():
    nodes = Nodes(Config(), lambda key: None)
    *_, watch = nodes.watches(None, None)
    group = Group("ns", "cpu", "uid", "s", 2, pods=tuple(Pod(n, n, 0, node=n) for n in ("old", "new")))
    assert nodes.amend(group) == group  # The first list is on its way.

    watch.settled.set()  # It was refused.
    assert not nodes.amend(group).sees_nodes

    watch.heard_at = clock.now()
    taints = [{"key": "karpenter.sh/disrupted"}]
    watch._take(msgspec.json.encode({"metadata": {"name": "old", "uid": "1"}, "spec": {"taints": taints}}))
    assert nodes.amend(group).sees_nodes
    assert [pod.node_leaving for pod in nodes.amend(group).pods] == [True, False]


def deployment(**annotations):
    labels = {"dask-hpa/scheduler": "s"}
    notes = {f"dask-hpa/{key.replace('_', '-')}": value for key, value in annotations.items()}
    pod = {"containers": [{"name": "w", "args": ["dask", "worker", "--nthreads", "3"]}]}
    source = {
        "metadata": {"name": "cpu", "labels": labels, "annotations": notes},
        "spec": {"replicas": 5, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }
    return convert.group(msgspec.convert(source, wire.Deployment))


@pytest.mark.parametrize(
    ("key", "value", "holds"),
    [
        ("price", "$1", False),
        ("prise", "1", False),
        ("protect-busy", "ture", False),
        ("schedule", r'"\UFFFFFFFF"', False),
        ("schedule", r'{start: "\UFFFFFFFF"}', False),
        ("warm", "8 until 2099-01-01T00:00:00Z", False),
        ("owner", "team a", False),
        ("freeze", "true", True),
        ("pause", "true", True),
        ("paused", "ture", True),
        ("memory", "lots", True),
    ],
)
def test_a_bad_setting_is_named_and_spoils_no_other(key, value, holds):
    group = deployment(scale_to_zero="true", **{key: value})
    [named] = filter(None, (group.problem, *group.ignored))
    assert f"dask-hpa/{key} " in named.finding
    assert group.frozen == holds
    assert (group.settings, group.shape.threads) == (Settings(scale_to_zero=True), 3)


@pytest.mark.parametrize("reader", ["sift", "read_shape", "has_drain", "read_lifetime"])
def test_no_error_in_reading_hides_a_group(reader, monkeypatch):
    monkeypatch.setattr(convert, reader, lambda *args: 1 / 0)
    group = deployment()
    assert (group.name, group.replicas, group.frozen) == ("cpu", 5, True)
    assert "ZeroDivisionError" in group.problem.finding
