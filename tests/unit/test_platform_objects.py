"""Objects, shaped as Kubernetes writes them, on their way into the model."""

import msgspec
import pytest

from dask_hpa import clock
from dask_hpa.config import Config
from dask_hpa.kube import wire
from dask_hpa.model.cluster import Group, Pod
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
    [watch] = nodes.watches(None, None)
    group = Group("ns", "cpu", "uid", "s", 2, pods=tuple(Pod(n, n, 0, node=n) for n in ("old", "new")))
    assert nodes.amend(group) == group  # The first list is on its way.

    watch.settled.set()  # It was refused.
    assert not nodes.amend(group).sees_nodes

    watch.heard_at = clock.now()
    taints = [{"key": "karpenter.sh/disrupted"}]
    watch._take(msgspec.json.encode({"metadata": {"name": "old", "uid": "1"}, "spec": {"taints": taints}}))
    assert nodes.amend(group).sees_nodes
    assert [pod.node_leaving for pod in nodes.amend(group).pods] == [True, False]
