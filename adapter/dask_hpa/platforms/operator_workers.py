"""The pods that the Dask operator's objects declare, and whether a moved group still has those."""

import copy
import hashlib
import json

from dask_hpa import names
from dask_hpa.model.cluster import Problem
from dask_hpa.workload.fields import Json, dig, items

CLUSTER_LABEL = "dask.org/cluster-name"
# The operator takes every Deployment that has this label for one of the group's workers.
COUNTED_LABEL = "dask.org/workergroup-name"

# On our Deployment: what it was last brought in line with. Under dask-hpa/ they would be read as settings.
TEMPLATE_DIGEST = "operator.dask-hpa.io/template"
CLUSTER_DIGEST = "operator.dask-hpa.io/cluster-v1"

KOPF = "kopf.zalando.org/"
_BOOKKEEPING = (KOPF, "kubectl.kubernetes.io/")
_SETTINGS = "dask-hpa/"


def scheduler_of_cluster(cluster: str) -> str:
    return f"{cluster}-scheduler"


def selector_of(cluster: Json, group: Json) -> Json:
    return {CLUSTER_LABEL: _name(cluster), names.WORKER_GROUP_LABEL: _name(group)}


def pod_template(cluster: Json, group: Json) -> Json:
    """The operator's pods, except for their names and the label that the operator counts."""
    worker = dig(group, "spec", "worker")
    labels = {key: value for source in (cluster, group, worker) for key, value in _labels(source).items()}
    labels |= selector_of(cluster, group) | {
        "dask.org/component": "worker",
        "sidecar.istio.io/inject": "false",
    }
    labels.pop(COUNTED_LABEL, None)
    # Our settings stay off the pods, so that changing one restarts nothing.
    notes = {key: value for key, value in _notes(group).items() if not key.startswith(_SETTINGS)}

    pod_spec = copy.deepcopy(dig(worker, "spec"))
    service = f"{scheduler_of_cluster(_name(cluster))}.{dig(group, 'metadata').get('namespace')}"
    for container in items(pod_spec.get("containers")):
        own = items(container.get("env"))
        added: list[Json] = [
            {"name": "DASK_WORKER_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "DASK_SCHEDULER_ADDRESS", "value": f"tcp://{service}.svc.cluster.local:8786"},
        ]
        container["env"] = own + [new for new in added if all(old.get("name") != new["name"] for old in own)]
    return {"metadata": {"labels": labels} | ({"annotations": notes} if notes else {}), "spec": pod_spec}


def declared_settings(group: Json) -> Json:
    return {key: value for key, value in _notes(group).items() if key.startswith(_SETTINGS)}


def declared_worker(owner: Json) -> Json:
    """Of a DaskCluster or a DaskWorkerGroup: all but the size."""
    return {key: value for key, value in dig(owner, "spec", "worker").items() if key != "replicas"}


def digest(value: Json) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def is_default(cluster: Json, group: Json) -> bool:
    return _name(group) == f"{_name(cluster)}-default"


def cluster_is_ahead(cluster: Json, group: Json, annotations: Json) -> bool:
    """The DaskCluster's worker was edited, which the operator never passes on to the default group.

    `annotations` are our Deployment's. Without them, an edit to the group alone would look the same.
    """
    if not is_default(cluster, group) or declared_worker(cluster) == declared_worker(group):
        return False
    if noted := annotations.get(CLUSTER_DIGEST):
        return bool(noted != digest(declared_worker(cluster)))
    return bool(dig(cluster, "metadata").get("generation", 1) != 1)


def drift(cluster: Json, group: Json, annotations: Json) -> Problem | None:
    """The one rule, for the adapter and `attach`."""
    if TEMPLATE_DIGEST not in annotations:  # It is kept in Git, where the build notices.
        return None
    if cluster_is_ahead(cluster, group, annotations):
        source = f"DaskCluster {_name(cluster)}"
    elif annotations[TEMPLATE_DIGEST] != digest(pod_template(cluster, group)):
        source = f"DaskWorkerGroup {_name(group)}"
    else:
        return None
    target = f"daskworkergroup/{_name(group)} -n {dig(group, 'metadata').get('namespace')}"
    return Problem(
        f"{source} now declares other workers than the ones that run",
        f"run `dask-hpa attach {target} --apply` to replace them",
    )


def _name(thing: Json) -> str:
    return str(dig(thing, "metadata").get("name"))


def _labels(thing: Json) -> Json:
    return dig(thing, "metadata", "labels")


def _notes(group: Json) -> Json:
    notes = dig(group, "metadata", "annotations") | dig(group, "spec", "worker", "metadata", "annotations")
    return {key: value for key, value in notes.items() if not key.startswith(_BOOKKEEPING)}
