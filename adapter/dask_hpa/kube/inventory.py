"""The worker groups, their pods and their HPAs, kept current by watches."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from dask_hpa import clock, names
from dask_hpa.kube import convert, wire
from dask_hpa.kube.client import Kube, path
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import Group, Hpa, Pod, SchedulerKey

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

OUT_OF_DATE = 60.0  # A sound watch speaks, or ends and resumes, sooner than this.


class Index(Generic[K, V]):
    """Values by UID, filed under a key. Tells `changed` of each key whose values differ."""

    def __init__(self, changed: Callable[[K], None]) -> None:
        self.keys: dict[str, K] = {}
        self._values: dict[K, dict[str, V]] = {}
        self._changed = changed

    def __getitem__(self, key: K) -> Mapping[str, V]:
        return self._values.get(key, {})

    def put(self, uid: str, key: K, value: V) -> None:
        if self.keys.get(uid, key) != key:
            self.drop(uid)
        values = self._values.setdefault(key, {})
        if uid not in values or values[uid] != value:
            self.keys[uid], values[uid] = key, value
            self._changed(key)

    def drop(self, uid: str) -> None:
        if uid in self.keys:
            key = self.keys.pop(uid)
            del self._values[key][uid]
            if not self._values[key]:
                del self._values[key]
            self._changed(key)


def why_out_of_date(watches: list[Watch[Any]]) -> str:
    for watch in watches:
        if watch.heard_at is None or clock.now() - watch.heard_at > OUT_OF_DATE:
            return f"the adapter can't watch {watch.path}: {watch.error}"
    return ""


class Inventory:
    def __init__(self) -> None:
        self.on_change: Callable[[SchedulerKey], None] = lambda key: None
        self._watches: dict[str | None, list[Watch[Any]]] = {}
        self._groups: Index[SchedulerKey, Group] = Index(lambda key: self.on_change(key))
        self._names: Index[tuple[str, str], None] = Index(lambda key: None)
        # By namespace and owner: an owner reference is a tenant's word, and may name anyone's UID.
        self._replica_sets: Index[tuple[str, str], None] = Index(self._deployment_changed)
        self._pods: Index[tuple[str, str], Pod] = Index(self._replica_set_changed)
        self._hpas: Index[tuple[str, str], Hpa] = Index(self._target_changed)
        # The kinds and names of what has the Dask operator scale a cluster, by namespace and cluster name.
        self._rivals: Index[tuple[str, str], tuple[str, str]] = Index(lambda key: None)
        self._owners: dict[str, tuple[str, ...]] = {}

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        """The watches to run for one namespace, or for all."""
        ours, at = names.SCHEDULER_LABEL, partial(path, namespace=namespace)
        self._watches[namespace] = [
            Watch(
                kube,
                at("apps/v1", "deployments"),
                wire.Deployment,
                self._put_deployment,
                self._drop_deployment,
                selector=ours,
            ),
            Watch(
                kube,
                at("apps/v1", "replicasets"),
                wire.Object,
                self._put_replica_set,
                self._replica_sets.drop,
                selector=ours,
            ),
            Watch(kube, at("v1", "pods"), wire.Pod, self._put_pod, self._pods.drop, selector=ours),
            Watch(
                kube,
                at("autoscaling/v2", "horizontalpodautoscalers"),
                wire.Hpa,
                self._put_hpa,
                self._hpas.drop,
            ),
        ]
        operator = [
            Watch(
                kube,
                at(names.OPERATOR_API, plural),
                wire.OperatorObject,
                self._put_rival,
                self._rivals.drop,
                optional=True,
            )
            for plural in ("daskautoscalers", "daskworkergroups")
        ]
        return [*self._watches[namespace], *operator]

    async def settled(self) -> None:
        for watches in self._watches.values():
            for watch in watches:
                await watch.settled.wait()

    def trouble(self, key: SchedulerKey) -> str:
        """Why what is known of this scheduler's groups can't be trusted."""
        return why_out_of_date(self._watches.get(key.namespace) or self._watches.get(None) or [])

    @property
    def pod_count(self) -> int:
        return len(self._pods.keys)

    def schedulers(self) -> set[SchedulerKey]:
        return set(self._groups.keys.values())

    def has_pod(self, uid: str) -> bool:
        return uid in self._pods.keys

    def has_groups(self, key: SchedulerKey) -> bool:
        return bool(self._groups[key])

    def groups(self, key: SchedulerKey) -> list[Group]:
        return [
            replace(
                group,
                pods=tuple(
                    pod
                    for owner in self._replica_sets[group.namespace, uid]
                    for pod in self._pods[group.namespace, owner].values()
                ),
                hpas=tuple(self._hpas[group.namespace, group.name].values()),
                conflict=self._conflict(group),
            )
            for uid, group in self._groups[key].items()
        ]

    def _conflict(self, group: Group) -> str:
        if (cluster := group.labels.get("dask.org/cluster-name")) is None:
            return ""
        for uid, (kind, name) in self._rivals[group.namespace, cluster].items():
            if kind == "DaskAutoscaler":
                return f"{kind} {name} also scales this cluster, and may retire any worker; delete it"
            if uid in self._owners.get(group.uid, ()):
                # Scaling it back to 0 would have the operator retire workers of any group.
                cure = f"run `dask-hpa attach daskworkergroup/{name} --apply`"
                return f"{kind} {name} was scaled up beside this group; {cure}"
        return ""

    def _put_deployment(self, deployment: wire.Deployment) -> None:
        group = convert.group(deployment)
        self._owners[group.uid] = tuple(owner.uid for owner in deployment.metadata.owner_references)
        self._names.put(group.uid, (group.namespace, group.name), None)
        self._groups.put(group.uid, SchedulerKey(group.namespace, group.scheduler), group)

    def _drop_deployment(self, uid: str) -> None:
        self._owners.pop(uid, None)
        self._names.drop(uid)
        self._groups.drop(uid)

    def _put_replica_set(self, replica_set: wire.Object) -> None:
        meta = replica_set.metadata
        self._replica_sets.put(meta.uid, (meta.namespace, meta.controller), None)

    def _put_pod(self, source: wire.Pod) -> None:
        if source.status.phase in ("Succeeded", "Failed"):
            self._pods.drop(source.metadata.uid)
        else:
            pod = convert.pod(source)
            self._pods.put(pod.uid, (source.metadata.namespace, pod.owner), pod)

    def _put_hpa(self, source: wire.Hpa) -> None:
        target, meta = source.spec.scale_target_ref, source.metadata
        if target.kind == "Deployment":
            self._hpas.put(meta.uid, (meta.namespace, target.name), convert.hpa(source))
        else:
            self._hpas.drop(meta.uid)

    def _put_rival(self, source: wire.OperatorObject) -> None:
        meta, workers = source.metadata, source.spec.worker
        if workers and not workers.replicas:
            self._rivals.drop(meta.uid)
        else:
            kind = "DaskWorkerGroup" if workers else "DaskAutoscaler"
            self._rivals.put(meta.uid, (meta.namespace, source.spec.cluster), (kind, meta.name))

    def _deployment_changed(self, owner: tuple[str, str]) -> None:
        if key := self._groups.keys.get(owner[1]):
            self.on_change(key)

    def _replica_set_changed(self, owner: tuple[str, str]) -> None:
        if deployment := self._replica_sets.keys.get(owner[1]):
            self._deployment_changed(deployment)

    def _target_changed(self, target: tuple[str, str]) -> None:
        for uid in self._names[target]:
            if key := self._groups.keys.get(uid):
                self.on_change(key)
