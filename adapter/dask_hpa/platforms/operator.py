"""The Dask operator, which makes no group here, but may fight over one or declare other pods for it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct, field, to_builtins
from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.config import Config
from dask_hpa.kube import wire
from dask_hpa.kube.client import Json, Kube, path
from dask_hpa.kube.index import Index
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import Group, Problem, SchedulerKey
from dask_hpa.platforms.operator_workers import (
    CLUSTER_LABEL,
    COUNTED_LABEL,
    KOPF,
    drift,
    scheduler_of_cluster,
)
from dask_hpa.platforms.platform import Platform
from dask_hpa.workload.fields import dig, items

CLUSTER, GROUP, AUTOSCALER = "DaskCluster", "DaskWorkerGroup", "DaskAutoscaler"


class _Meta(wire.Meta):
    generation: int = 1


class _Spec(Struct):
    cluster: str = ""
    worker: Json = {}


class _Object(wire.Object):
    """One of the operator's, or the Deployment that stands for a DaskWorkerGroup."""

    metadata: _Meta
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
        self._objects: Index[tuple[str, str, str], Json] = Index(self._forget)  # By kind, namespace and name.
        # By namespace and Deployment. Groups are amended at every plan, and these objects seldom change.
        self._drifts: dict[str, dict[str, Problem | None]] = {}

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        def watch(kind: str, api: str = names.OPERATOR_API, selector: str = "") -> Watch[Any]:
            where, put = path(api, f"{kind.lower()}s", namespace), partial(self._put, kind)
            return Watch(kube, where, _Object, put, self._drop, selector=selector, optional=True)

        moved = watch("Deployment", "apps/v1", names.WORKER_GROUP_LABEL)
        return [watch(AUTOSCALER), watch(GROUP), watch(CLUSTER), moved]

    def amend(self, group: Group) -> Group:
        owner = dict(group.owners).get(GROUP) or group.labels.get(names.WORKER_GROUP_LABEL)
        rivals = self._rivals[group.namespace].values()
        if not owner and not rivals:
            return group
        group = replace(group, attached_as=f"daskworkergroup/{owner}" if owner else "")
        conflict = next(_conflicts(group.labels, owner, group.scheduler, rivals), None)
        if owner and COUNTED_LABEL in group.labels:  # It has a DaskCluster's label, and is no group at all.
            return replace(group, problem=conflict)
        return replace(group, conflict=conflict, drift=self._drift(group))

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

    def _drift(self, group: Group) -> Problem | None:
        def find(kind: str, name: str) -> Json:
            return next(iter(self._objects[kind, group.namespace, name].values()), {})

        meta = dig(find("Deployment", group.name), "metadata")
        cluster = find(CLUSTER, dig(meta, "labels").get(CLUSTER_LABEL, ""))
        declared = find(GROUP, dig(meta, "labels").get(names.WORKER_GROUP_LABEL, ""))
        if not cluster or not declared:
            return None
        known = self._drifts.setdefault(group.namespace, {})
        if group.name not in known:
            try:
                known[group.name] = drift(cluster, declared, dig(meta, "annotations"))
            except RecursionError:  # No pod's spec is that deep.
                known[group.name] = None
        return known[group.name]

    def _put(self, kind: str, source: _Object) -> None:
        meta = source.metadata
        if kind == AUTOSCALER or (kind == GROUP and source.spec.worker.get("replicas", 1)):
            self._rivals.put(meta.uid, meta.namespace, Rival(kind, meta.name, source.spec.cluster))
        else:
            self._rivals.drop(meta.uid)
        notes = {key: value for key, value in meta.annotations.items() if not key.startswith(KOPF)}
        kept = replace(meta, resource_version="", annotations=notes)
        if kind == "Deployment":  # Every change of size gives it a new generation.
            kept = replace(kept, generation=1)
        thing = to_builtins(replace(source, metadata=kept))
        self._objects.put(meta.uid, (kind, meta.namespace, meta.name), thing)

    def _drop(self, uid: str) -> None:
        self._rivals.drop(uid)
        self._objects.drop(uid)

    def _forget(self, key: tuple[str, str, str]) -> None:
        self._drifts.pop(key[1], None)
