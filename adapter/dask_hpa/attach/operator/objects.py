"""The operator's objects, and the Deployment that takes the place of a DaskWorkerGroup's workers."""

import copy

from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import (
    annotations_of,
    json_in,
    name_of,
    new_deployment,
    pod_labels_of,
    reference,
    section,
)
from dask_hpa.platforms import operator
from dask_hpa.platforms import operator_workers as declared
from dask_hpa.platforms.operator_workers import CLUSTER_DIGEST, COUNTED_LABEL, KOPF, TEMPLATE_DIGEST
from dask_hpa.workload.fields import Json, dig

CLUSTER = "DaskCluster"
_LAST_HANDLED = f"{KOPF}last-handled-configuration"


def deployment_of(group: str) -> str:
    """`KubeCluster.get_logs` looks for "worker" in a pod's name."""
    return f"{group}-workers"


def cluster_of(group: Json) -> str:
    return str(dig(group, "spec").get("cluster"))


def scheduler_of(group: Json) -> str:
    return declared.scheduler_of_cluster(cluster_of(group))


def replicas_of(group: Json) -> int:
    return int(dig(group, "spec", "worker").get("replicas") or 0)


def operators_workers(objects: NamespaceObjects, group: str) -> list[Json]:
    return operator.operators_workers(objects.listed, group)


def is_settled(group: Json) -> bool:
    """Whether the operator has finished with the group's present size. Its framework, kopf, notes that."""
    handled = json_in(group, _LAST_HANDLED)
    unfinished = any(key.startswith(f"{KOPF}daskworkergroup_") for key in annotations_of(group))
    return bool(handled) and not unfinished and replicas_of(handled) == replicas_of(group)


def worker_deployment(cluster: Json, group: Json, replicas: int, *, in_line: bool = False) -> Json:
    """`in_line` notes that the group holds every edit of the DaskCluster's worker so far."""
    template = declared.pod_template(cluster, group)
    seen = {CLUSTER_DIGEST: declared.digest(declared.declared_worker(cluster))} if in_line else {}
    metadata = {
        "name": deployment_of(name_of(group)),
        "namespace": group["metadata"]["namespace"],
        "annotations": declared.declared_settings(group)
        | {TEMPLATE_DIGEST: declared.digest(template)}
        | seen,
        "ownerReferences": [reference(group) | {"controller": True}],
    }
    return new_deployment(metadata, declared.selector_of(cluster, group), template, replicas)


def with_clusters_worker(group: Json, cluster: Json) -> Json:
    """The default group as the operator would make it today, at its present size."""
    group = copy.deepcopy(group)
    group["spec"]["worker"] = {"replicas": replicas_of(group)} | declared.declared_worker(cluster)
    return group


def refresh(deployment: Json, wanted: Json) -> Json:
    """Bring in what was edited in the DaskWorkerGroup. Until its template changes, ours stays as it is."""
    deployment = copy.deepcopy(deployment)
    if annotations_of(deployment).get(TEMPLATE_DIGEST) != annotations_of(wanted)[TEMPLATE_DIGEST]:
        deployment["spec"]["template"] = copy.deepcopy(wanted["spec"]["template"])
    section(deployment, "metadata", "annotations").update(annotations_of(wanted))
    return deployment


def set_replicas(group: Json, replicas: int) -> Json:
    group = copy.deepcopy(group)
    section(group, "spec", "worker")["replicas"] = replicas
    return group


def set_counted(deployment: Json, counted: bool) -> Json:
    """Hide one of its Deployments from the operator, or show it again. Its pod is not touched."""
    deployment = copy.deepcopy(deployment)
    labels = section(deployment, "metadata", "labels")
    if counted:
        labels[COUNTED_LABEL] = pod_labels_of(deployment)[COUNTED_LABEL]
    else:
        labels.pop(COUNTED_LABEL, None)
    return deployment
