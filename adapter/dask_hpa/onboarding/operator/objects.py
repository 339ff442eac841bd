"""The operator's objects, and the Deployment that takes the place of a DaskWorkerGroup's workers."""

import copy
import hashlib
import json

from dask_hpa.onboarding.objects import (
    MANAGED_BY,
    annotations_of,
    append,
    entry,
    labels_of,
    name_of,
    owner_of,
    pod_labels_of,
    restore,
    section,
)
from dask_hpa.onboarding.surroundings import Surroundings
from dask_hpa.workload.fields import Json, dig, items

CLUSTER, GROUP = "DaskCluster", "DaskWorkerGroup"
CLUSTER_LABEL = "dask.org/cluster-name"
# The operator takes every Deployment that has this label for one of the group's workers.
COUNTED_LABEL = "dask.org/workergroup-name"
GROUP_LABEL = "dask-hpa/worker-group"
TEMPLATE_DIGEST = "operator.dask-hpa.io/template"  # Under dask-hpa/ it would be read as a setting.

_KOPF = "kopf.zalando.org/"
_LAST_HANDLED = f"{_KOPF}last-handled-configuration"
_BOOKKEEPING = (_KOPF, "kubectl.kubernetes.io/")


def deployment_of(group: str) -> str:
    """`KubeCluster.get_logs` looks for "worker" in a pod's name."""
    return f"{group}-workers"


def cluster_of(group: Json) -> str:
    return str(dig(group, "spec").get("cluster"))


def scheduler_of(group: Json) -> str:
    return f"{cluster_of(group)}-scheduler"


def replicas_of(group: Json) -> int:
    return int(dig(group, "spec", "worker").get("replicas") or 0)


def operators_workers(around: Surroundings, group: str) -> list[Json]:
    """The Deployments that the operator made. Their templates keep the label when a move takes it off."""
    return [
        found
        for found in around.every("Deployment")
        if pod_labels_of(found).get(COUNTED_LABEL) == group and owner_of(found, GROUP) == group
    ]


def has_rivals(around: Surroundings, group: str) -> bool:
    """Whether the operator runs workers for this group, or is about to."""
    return bool(replicas_of(around.find(GROUP, group) or {}) or operators_workers(around, group))


def is_settled(group: Json) -> bool:
    """Whether the operator has finished with the group's present size. Its framework, kopf, notes that."""
    notes = annotations_of(group)
    try:
        handled = json.loads(notes[_LAST_HANDLED])
    except (KeyError, ValueError, RecursionError):
        return False
    unfinished = any(key.startswith(f"{_KOPF}daskworkergroup_") for key in notes)
    return not unfinished and replicas_of(handled) == replicas_of(group)


def reference(owner: Json) -> Json:
    kind = {key: owner[key] for key in ("apiVersion", "kind")}
    return kind | {"name": name_of(owner), "uid": owner["metadata"]["uid"]}


def worker_deployment(cluster: Json, group: Json, replicas: int) -> Json:
    """Its pods are the operator's, except for their names and the label that the operator counts."""
    name, namespace = name_of(group), group["metadata"]["namespace"]
    worker = dig(group, "spec", "worker")
    selector = {CLUSTER_LABEL: name_of(cluster), GROUP_LABEL: name}
    labels = labels_of(cluster) | labels_of(group) | labels_of(worker) | selector
    labels |= {"dask.org/component": "worker", "sidecar.istio.io/inject": "false"}
    labels.pop(COUNTED_LABEL, None)
    notes = annotations_of(group) | annotations_of(worker)
    notes = {key: value for key, value in notes.items() if not key.startswith(_BOOKKEEPING)}
    # Our settings stay off the pods, so that changing one restarts nothing.
    settings = {key: value for key, value in notes.items() if key.startswith("dask-hpa/")}

    pod_spec = copy.deepcopy(dig(worker, "spec"))
    address = f"tcp://{scheduler_of(group)}.{namespace}.svc.cluster.local:8786"
    for container in items(pod_spec.get("containers")):
        for variable in (
            {"name": "DASK_WORKER_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "DASK_SCHEDULER_ADDRESS", "value": address},
        ):
            if not entry(container, "env", str(variable["name"])):
                append(container, "env", dict(variable))
    template: Json = {"metadata": {"labels": labels}, "spec": pod_spec}
    restore(template["metadata"], "annotations", {k: v for k, v in notes.items() if k not in settings})
    digest = hashlib.sha256(json.dumps(template, sort_keys=True).encode()).hexdigest()[:16]
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {
            "name": deployment_of(name),
            "namespace": namespace,
            "labels": labels | MANAGED_BY,
            "annotations": settings | {TEMPLATE_DIGEST: digest},
            "ownerReferences": [reference(group) | {"controller": True}],
        },
        "spec": {"replicas": replicas, "selector": {"matchLabels": selector}, "template": template},
    }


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


def scripts_owned_by(config_map: Json, cluster: Json | None) -> Json:
    """The scripts serve a whole namespace, so they go with the last DaskCluster that needs them.

    With no cluster they stay for good, as does a ConfigMap that exists and that no DaskCluster owns.
    """
    config_map = copy.deepcopy(config_map)
    metadata = config_map["metadata"]
    owners = items(metadata.get("ownerReferences"))
    if cluster is None:
        owners = [owner for owner in owners if owner.get("kind") != CLUSTER]
    elif "uid" not in metadata or owner_of(config_map, CLUSTER):
        known = any(owner.get("uid") == cluster["metadata"]["uid"] for owner in owners)
        owners = owners if known else [*owners, reference(cluster)]
    restore(metadata, "ownerReferences", owners)
    return config_map
