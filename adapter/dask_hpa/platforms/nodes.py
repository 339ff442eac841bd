"""Which pods are on nodes that are going away, and which a node autoscaler has ordered a node for."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from dask_hpa.config import Config
from dask_hpa.kube import wire
from dask_hpa.kube.client import Kube, path
from dask_hpa.kube.index import Index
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


ORDER_REASONS = ("TriggeredScaleUp", "Nominated")  # The cluster autoscaler's Event, and Karpenter's.


class Nodes(Platform):
    def __init__(self, config: Config, changed: Callable[[SchedulerKey], None]) -> None:
        super().__init__(config, changed)
        self._leaving: dict[str, str] = {}  # Names by UID.
        self._orders: Index[tuple[str, str], None] = Index(lambda key: None)  # By namespace and pod UID.
        self._watch: Watch[wire.Node] | None = None

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        events, optional = path("v1", "events", namespace), partial(Watch, kube, optional=True)
        selectors = (f"reason={reason},involvedObject.kind=Pod" for reason in ORDER_REASONS)
        watches: list[Watch[Any]] = [
            optional(events, wire.Event, self._put_order, self._orders.drop, fields=each)
            for each in selectors
        ]
        if self._watch is None:  # Nodes have no namespace.
            self._watch = optional(path("v1", "nodes"), wire.Node, self._put, self._drop)
            watches.append(self._watch)
        return watches

    def amend(self, group: Group) -> Group:
        if self._watch and self._watch.settled.is_set() and not self._watch.current:
            group = replace(group, sees_nodes=False)
        leaving = set(self._leaving.values())
        if all(pod.scheduled and pod.node not in leaving for pod in group.pods):
            return group
        pods = (
            replace(
                pod,
                node_leaving=pod.node in leaving,
                node_ordered=bool(self._orders[group.namespace, pod.uid]),
            )
            for pod in group.pods
        )
        return replace(group, pods=tuple(pods))

    def _put_order(self, event: wire.Event) -> None:
        self._orders.put(event.metadata.uid, (event.metadata.namespace, event.involved_object.uid), None)

    def _put(self, node: wire.Node) -> None:
        meta = node.metadata
        if meta.deletion_timestamp or any(taint.key.startswith(LEAVING_TAINTS) for taint in node.spec.taints):
            self._leaving[meta.uid] = meta.name
        else:
            self._drop(meta.uid)

    def _drop(self, uid: str) -> None:
        self._leaving.pop(uid, None)
