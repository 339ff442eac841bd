"""Groups that are Deployments, with their pods and their HPAs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.config import Config
from dask_hpa.kube import wire
from dask_hpa.kube.client import Kube, path
from dask_hpa.kube.index import Index
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import Group, Hpa, Pod, SchedulerKey
from dask_hpa.platforms import convert
from dask_hpa.platforms.hook_failures import HookFailures
from dask_hpa.platforms.platform import Platform

REVISION = "deployment.kubernetes.io/revision"

_Key = tuple[str, str]  # A namespace, and a name or a UID.


class Deployments(Platform):
    def __init__(self, config: Config, changed: Callable[[SchedulerKey], None]) -> None:
        super().__init__(config, changed)
        self._names: Index[_Key, None] = Index(lambda key: None)
        # By namespace and owner: an owner reference is a tenant's word, and may name anyone's UID.
        self._replica_sets: Index[_Key, tuple[int, str]] = Index(lambda owner: self.touch(owner[1]))
        self._pods: Index[_Key, Pod] = Index(self._replica_set_changed)
        self._hpas: Index[_Key, Hpa] = Index(self._target_changed)
        self._failures = HookFailures(self._pods.keys.get)

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        at, ours = partial(path, namespace=namespace), partial(Watch, kube, selector=names.SCHEDULER_LABEL)
        hpas = at("autoscaling/v2", "horizontalpodautoscalers")
        self.needed[namespace] = [
            ours(at("apps/v1", "deployments"), wire.Deployment, self._put_deployment, self._drop_deployment),
            ours(at("apps/v1", "replicasets"), wire.Object, self._put_replica_set, self._drop_replica_set),
            ours(at("v1", "pods"), wire.Pod, self._put_pod, self._pods.drop),
            Watch(kube, hpas, wire.Hpa, self._put_hpa, self._hpas.drop),
        ]
        return [*self.needed[namespace], self._failures.watch(kube, namespace)]

    async def settled(self) -> None:
        for watches in self.needed.values():
            for watch in watches:
                await watch.settled.wait()

    def has_pod(self, uid: str) -> bool:
        return uid in self._pods.keys

    def complete(self, group: Group) -> Group:
        replica_sets = self._replica_sets[group.namespace, group.uid]
        newest = max(replica_sets, key=replica_sets.__getitem__, default="")
        return replace(
            group,
            pods=tuple(pod for owner in replica_sets for pod in self._pods[group.namespace, owner].values()),
            hpas=tuple(self._hpas[group.namespace, group.name].values()),
            template=newest,
            hook_failures=self._failures.of(group, newest, replica_sets[newest][1]) if newest else (),
        )

    def _put_deployment(self, deployment: wire.Deployment) -> None:
        group = replace(convert.group(deployment), may_reap=self.config.reaper == "delete")
        self._names.put(group.uid, (group.namespace, group.name), None)
        self.found.put(group.uid, SchedulerKey(group.namespace, group.scheduler), group)

    def _drop_deployment(self, uid: str) -> None:
        self._names.drop(uid)
        self.found.drop(uid)

    def _put_replica_set(self, replica_set: wire.Object) -> None:
        meta = replica_set.metadata
        revision = convert.whole(meta.annotations.get(REVISION)) or 0
        self._replica_sets.put(meta.uid, (meta.namespace, meta.controller), (revision, meta.name))

    def _drop_replica_set(self, uid: str) -> None:
        if key := self._replica_sets.keys.get(uid):
            self._failures.forget((key[0], uid))
        self._replica_sets.drop(uid)

    def _put_pod(self, source: wire.Pod) -> None:
        if source.metadata.controller in self._replica_sets.keys:
            self._failures.read_last_words(source)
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

    def _replica_set_changed(self, owner: _Key) -> None:
        if deployment := self._replica_sets.keys.get(owner[1]):
            self.touch(deployment[1])

    def _target_changed(self, target: _Key) -> None:
        for uid in self._names[target]:
            self.touch(uid)
