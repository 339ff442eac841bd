"""The Dask operator, which makes no group here but may fight over one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.config import Config
from dask_hpa.kube import wire
from dask_hpa.kube.client import Json, Kube, path
from dask_hpa.kube.index import Index
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import Group, Problem, SchedulerKey
from dask_hpa.platforms.operator_drift import OperatorDrift
from dask_hpa.platforms.operator_workers import CLUSTER_LABEL, COUNTED_LABEL, scheduler_of_cluster
from dask_hpa.platforms.platform import Platform
from dask_hpa.workload.fields import dig, items

GROUP, AUTOSCALER = "DaskWorkerGroup", "DaskAutoscaler"


class _Workers(Struct):
    replicas: int = 1


class _Spec(Struct):
    cluster: str = ""
    worker: _Workers | None = None


class _Object(wire.Object):
    """A DaskAutoscaler, or a DaskWorkerGroup."""

    spec: _Spec = field(default_factory=_Spec)


class Rival(NamedTuple):
    """A DaskAutoscaler, or a DaskWorkerGroup for which the operator runs workers."""

    kind: str
    name: str
    cluster: str


def _conflicts(
    labels: Mapping[str, str], owner: str | None, scheduler: str, rivals: Iterable[Rival]
) -> Iterator[Problem]:
    """The one rule, for the adapter, `attach` and `doctor`. `owner` is the Deployment's DaskWorkerGroup."""
    if owner and COUNTED_LABEL in labels:
        finding = f"it is one worker of {GROUP} {owner}, which the Dask operator scales"
        yield Problem(finding, f"run `dask-hpa attach daskworkergroup/{owner}`")
        return
    for kind, name, cluster in rivals:
        if kind == GROUP and name == owner:
            # Scaling it back to 0 would have the operator retire workers of any group.
            finding = f"{GROUP} {name} was scaled up beside this group, or still has the operator's workers"
            yield Problem(finding, f"run `dask-hpa attach daskworkergroup/{name} --apply`")
        elif kind == AUTOSCALER and (
            labels.get(CLUSTER_LABEL) == cluster or scheduler == scheduler_of_cluster(cluster)
        ):
            finding = f"{AUTOSCALER} {name} also scales this cluster, and retires workers of any group"
            yield Problem(finding, f"delete the {AUTOSCALER}")


def _owner(deployment: Json) -> str | None:
    owners = items(dig(deployment, "metadata").get("ownerReferences"))
    return next((str(owner.get("name")) for owner in owners if owner.get("kind") == GROUP), None)


def operators_workers(namespace: Sequence[Json], group: str) -> list[Json]:
    """The Deployments that the operator made. Their templates keep the label when a move takes it off."""
    return [
        found
        for found in namespace
        if found.get("kind") == "Deployment"
        and dig(found, "spec", "template", "metadata", "labels").get(COUNTED_LABEL) == group
        and _owner(found) == group
    ]


class Operator(Platform):
    def __init__(self, config: Config, changed: Callable[[SchedulerKey], None]) -> None:
        super().__init__(config, changed)
        self._rivals: Index[str, Rival] = Index(lambda namespace: None)
        self._drift = OperatorDrift(config, changed)

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        at = partial(path, names.OPERATOR_API, namespace=namespace)
        return [
            Watch(kube, at(plural), _Object, self._put, self._rivals.drop, optional=True)
            for plural in ("daskautoscalers", "daskworkergroups")
        ] + self._drift.watches(kube, namespace)

    def amend(self, group: Group) -> Group:
        owner = dict(group.owners).get(GROUP) or group.labels.get(names.WORKER_GROUP_LABEL)
        rivals = self._rivals[group.namespace].values()
        if not owner and not rivals:
            return group
        group = replace(group, attached_as=f"daskworkergroup/{owner}" if owner else "")
        conflict = next(_conflicts(group.labels, owner, group.scheduler, rivals), None)
        if owner and COUNTED_LABEL in group.labels:  # It has a DaskCluster's label, and is no group at all.
            return replace(group, problem=conflict)
        return self._drift.amend(replace(group, conflict=conflict))

    @staticmethod
    def conflicts(deployment: Json, scheduler: str, namespace: Sequence[Json]) -> Iterator[Problem]:
        rivals = []
        for thing in namespace:
            kind, name, spec = thing.get("kind"), str(dig(thing, "metadata").get("name")), dig(thing, "spec")
            runs_workers = kind == GROUP and (
                dig(spec, "worker").get("replicas") or operators_workers(namespace, name)
            )
            if kind == AUTOSCALER or runs_workers:
                rivals.append(Rival(str(kind), name, str(spec.get("cluster"))))
        labels = dig(deployment, "metadata", "labels")
        owner = _owner(deployment) or labels.get(names.WORKER_GROUP_LABEL)
        return _conflicts(labels, owner, scheduler, rivals)

    def _put(self, source: _Object) -> None:
        meta, workers = source.metadata, source.spec.worker
        if workers and not workers.replicas:
            self._rivals.drop(meta.uid)
        else:
            rival = Rival(GROUP if workers else AUTOSCALER, meta.name, source.spec.cluster)
            self._rivals.put(meta.uid, meta.namespace, rival)
