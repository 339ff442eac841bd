"""Which pods are on nodes that are going away."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from dask_hpa.config import Config
from dask_hpa.kube import wire
from dask_hpa.kube.client import Kube, path
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import Group, SchedulerKey
from dask_hpa.platforms.platform import Platform

# A cordon alone is none of these: the node may stay for days.
LEAVING_TAINTS = (
    "karpenter.sh/disrupt",  # "disruption", and from Karpenter 1.0 "disrupted".
    "ToBeDeletedByClusterAutoscaler",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "node.cloudprovider.kubernetes.io/shutdown",
    "node.kubernetes.io/out-of-service",
)


class Nodes(Platform):
    def __init__(self, config: Config, changed: Callable[[SchedulerKey], None]) -> None:
        super().__init__(config, changed)
        self._leaving: dict[str, str] = {}  # Names by UID.
        self._watch: Watch[wire.Node] | None = None

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        if namespace not in (None, *self.config.watch_namespaces[:1]):  # Once is enough.
            return []
        self._watch = Watch(kube, path("v1", "nodes"), wire.Node, self._put, self._drop, optional=True)
        return [self._watch]

    def amend(self, group: Group) -> Group:
        if self._watch and self._watch.settled.is_set() and not self._watch.current:
            group = replace(group, sees_nodes=False)
        leaving = set(self._leaving.values())
        if not leaving or leaving.isdisjoint(pod.node for pod in group.pods):
            return group
        pods = (replace(pod, node_leaving=True) if pod.node in leaving else pod for pod in group.pods)
        return replace(group, pods=tuple(pods))

    def _put(self, node: wire.Node) -> None:
        meta = node.metadata
        if meta.deletion_timestamp or any(taint.key.startswith(LEAVING_TAINTS) for taint in node.spec.taints):
            self._leaving[meta.uid] = meta.name
        else:
            self._drop(meta.uid)

    def _drop(self, uid: str) -> None:
        self._leaving.pop(uid, None)
