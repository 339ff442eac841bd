"""Reads a DaskWorkerGroup and its namespace once the operator has stopped acting on them."""

import asyncio
from collections.abc import AsyncIterator

from dask_hpa import clock, names
from dask_hpa.attach.namespace import NamespaceObjects, read_namespace, url
from dask_hpa.attach.objects import Refusal, entry, labels_of, name_of, owner_of
from dask_hpa.attach.operator.objects import cluster_of, deployment_of, is_settled, scheduler_of
from dask_hpa.kube.client import Kube, path
from dask_hpa.platforms.operator import GROUP
from dask_hpa.platforms.operator_workers import COUNTED_LABEL
from dask_hpa.workload.fields import Json, dig

PATIENCE = 60.0
_PERIOD = 0.5


async def read_group(
    kube: Kube, namespace: str, name: str, *, force: bool = False
) -> tuple[NamespaceObjects, Json, Json]:
    """The namespace, the DaskCluster and the group.

    A change of size that overtakes the operator can make it retire workers of any group.
    """
    objects = await read_namespace(kube, namespace)
    if await kube.find(f"/apis/{names.OPERATOR_API}") is None:
        raise Refusal(f"daskworkergroup/{name} can't exist, as the Dask operator is not installed")
    for kind in (GROUP, "DaskAutoscaler"):  # `read_namespace` passes over what it may not list.
        await kube.get(url(kind, namespace), {"limit": 1})
    async for _ in polls(PATIENCE):
        group = await kube.find(url(GROUP, namespace, name))
        owner = cluster_of(group) if group else name.removesuffix("-default")
        cluster = await kube.find(path(names.OPERATOR_API, "daskclusters", namespace, owner))
        if group is None and (cluster is None or owner == name):
            objects.require(GROUP, name)
        if cluster is None or "deletionTimestamp" in cluster["metadata"]:
            raise Refusal(f"daskworkergroup/{name} has no DaskCluster {owner}; create the cluster first")
        # Read after the group, so that it holds all that the operator did for it.
        objects = await read_namespace(kube, namespace)
        if group and is_settled(group) and _is_complete(objects, group):
            break
    else:
        if not (force and group and _is_complete(objects, group)):
            raise Refusal(
                f"the Dask operator has not finished with daskworkergroup/{name} after {PATIENCE:g} s; "
                f"check that it runs, and see `kubectl describe daskworkergroup {name} -n {namespace}`"
            )
    assert group and cluster
    taken = objects.find("Deployment", deployment_of(name))
    if taken and owner_of(taken, GROUP) != name:
        if names.WORKER_GROUP_LABEL in labels_of(taken):
            raise Refusal(f"deployment/{name_of(taken)} comes from `dask-hpa attach -f`; change it there")
        raise Refusal(f"deployment/{name_of(taken)} is not of daskworkergroup/{name}; rename or delete it")
    return objects, cluster, group


async def steady_scheduler(kube: Kube, objects: NamespaceObjects, scheduler: str) -> NamespaceObjects:
    """Sit out a scheduler's start or restart, during which nobody can tell whether it is busy."""
    async for _ in polls(PATIENCE):
        pods = objects.running_behind(scheduler)
        if not pods or (len(pods) == 1 and _is_ready(pods[0])):
            break
        objects = await read_namespace(kube, str(objects.namespace))
    return objects


async def pods_gone(kube: Kube, namespace: str | None, group: str) -> bool:
    """Until the operator's pods have ended, a task could still start on one."""
    async for _ in polls(PATIENCE):
        listing = await kube.get(url("Pod", namespace), {"labelSelector": f"{COUNTED_LABEL}={group}"})
        if not listing.get("items"):
            return True
    return False


def _is_complete(objects: NamespaceObjects, group: Json) -> bool:
    return bool(objects.find(GROUP, name_of(group)) and objects.find("Service", scheduler_of(group)))


def _is_ready(pod: Json) -> bool:
    return (entry(dig(pod, "status"), "conditions", "Ready", key="type") or {}).get("status") == "True"


async def polls(seconds: float) -> AsyncIterator[None]:
    deadline = clock.now() + seconds
    yield
    while clock.now() < deadline:
        await asyncio.sleep(_PERIOD)
        yield
