"""The clusters of Dask Gateway's own backend, as groups that Gateway sizes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from dask_hpa.config import Config
from dask_hpa.kube import wire
from dask_hpa.kube.client import Kube, path
from dask_hpa.kube.index import Index
from dask_hpa.kube.watch import Watch
from dask_hpa.model.cluster import Group, Pod, PodShape, SchedulerKey, Subject
from dask_hpa.platforms import convert
from dask_hpa.platforms.platform import Platform

API = "gateway.dask.org/v1alpha1"
CLUSTER_LABEL = "gateway.dask.org/cluster"
WORKERS = f"{CLUSTER_LABEL},app.kubernetes.io/component=dask-worker"
PREFIX = "gateway:"  # No Deployment's name has a colon.

# A namespace, a cluster's name, and its scheduler's pod, which owns the worker pods.
_Home = tuple[str, str, str]


class _Config(Struct):
    """The CRD checks none of these."""

    worker_threads: Any = None
    worker_memory_limit: Any = None
    dask_hpa: Any = None  # From our backend, whose workers are a Deployment and so a group already.


class _Spec(Struct):
    active: bool = True
    replicas: int = 0
    config: _Config = field(default_factory=_Config)


class _Status(Struct, rename="camel"):
    phase: str = "Pending"
    service: str = ""
    scheduler_pod: str = ""


class DaskCluster(wire.Object):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def group(cluster: DaskCluster) -> Group | None:
    """The group without its pods, while the cluster runs. Gateway keeps stopped ones for a day."""
    meta, spec = cluster.metadata, cluster.spec
    stopped = cluster.status.phase != "Running" or not spec.active or meta.deletion_timestamp
    if stopped or spec.config.dask_hpa:
        return None
    plain = Group(
        namespace=meta.namespace,
        name=PREFIX + meta.name,
        uid=meta.uid,
        created=meta.created,
        scheduler=cluster.status.service,
        replicas=max(0, spec.replicas),
        shape=PodShape(1, _positive(spec.config.worker_threads), _positive(spec.config.worker_memory_limit)),
        labels=meta.labels,
        has_drain=True,  # Its scheduler retires a worker before the pod goes.
        sized_by="Dask Gateway",
        subject=Subject(API, "DaskCluster", meta.name),
    )
    return convert.configured(plain, meta.annotations)


def _positive(value: object) -> int | None:
    return value if isinstance(value, int) and 0 < value < 2**63 else None


def home(pod: wire.Pod) -> _Home | None:
    """None for a pod that has ended, or that only carries Gateway's labels."""
    meta = pod.metadata
    owner = next((owner.name for owner in meta.owner_references if owner.kind == "Pod"), None)
    if owner is None or meta.controller or pod.status.phase in ("Succeeded", "Failed"):
        return None
    return meta.namespace, meta.labels.get(CLUSTER_LABEL, ""), owner


class Gateway(Platform):
    """Deployments never wait for these watches, nor suffer when they fail."""

    def __init__(self, config: Config, changed: Callable[[SchedulerKey], None]) -> None:
        super().__init__(config, changed)
        self._homes: Index[_Home, None] = Index(self._home_changed)
        self._workers: Index[_Home, Pod] = Index(self._home_changed)

    def watches(self, kube: Kube, namespace: str | None) -> list[Watch[Any]]:
        if self.config.gateway == "off":
            return []
        at = partial(path, namespace=namespace)
        self.needed[namespace] = [
            Watch(kube, at(API, "daskclusters"), DaskCluster, self._put_cluster, self._drop_cluster),
            Watch(kube, at("v1", "pods"), wire.Pod, self._put_worker, self._workers.drop, selector=WORKERS),
        ]
        return self.needed[namespace]

    def trouble(self, key: SchedulerKey) -> str:
        return super().trouble(key) if self.found[key] else ""

    def complete(self, group: Group) -> Group:
        pods = self._workers[self._homes.keys[group.uid]]
        return replace(group, pods=tuple(pods.values()), may_reap=self.config.gateway == "reap")

    def _put_cluster(self, source: DaskCluster) -> None:
        meta = source.metadata
        if running := group(source):
            self._homes.put(meta.uid, (meta.namespace, meta.name, source.status.scheduler_pod), None)
            self.found.put(meta.uid, SchedulerKey(meta.namespace, running.scheduler), running)
        else:
            self._drop_cluster(meta.uid)

    def _drop_cluster(self, uid: str) -> None:
        self.found.drop(uid)
        self._homes.drop(uid)

    def _put_worker(self, source: wire.Pod) -> None:
        if where := home(source):
            self._workers.put(source.metadata.uid, where, convert.pod(source))
        else:
            self._workers.drop(source.metadata.uid)

    def _home_changed(self, where: _Home) -> None:
        for uid in self._homes[where]:
            self.touch(uid)
