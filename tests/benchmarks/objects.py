"""The objects of a load, with the fields that controllers and a kubelet would have filled in."""

import hashlib
from datetime import UTC, datetime

from tests.benchmarks.replay import MEMORY, THREADS
from tests.e2e.support import manifests

NODE = "elsewhere"  # Not the sandbox's node, so no process is started.
_HASH = {"pod-template-hash": "7d9f8b6c5"}


def node():
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": NODE},
        "spec": {"unschedulable": True},
    }


def deployment(name, scheduler, replicas):
    group = manifests.workers(
        name, scheduler=scheduler, replicas=replicas, threads=THREADS, memory=str(MEMORY), grace=600
    )[-1]
    spec = group["spec"]["template"]["spec"]
    spec["nodeName"] = NODE
    spec["containers"][0]["resources"] = {"requests": {"cpu": THREADS, "memory": str(MEMORY)}}
    return group


def replica_set(owner):
    template = owner["spec"]["template"]
    labels = template["metadata"]["labels"] | _HASH
    name = "-".join((owner["metadata"]["name"], *_HASH.values()))
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": name, "labels": labels, "ownerReferences": _owned_by(owner)},
        "spec": {
            "replicas": owner["spec"]["replicas"],
            "selector": {"matchLabels": labels},
            "template": template | {"metadata": template["metadata"] | {"labels": labels}},
        },
    }


def worker_pod(owner, suffix):
    template = owner["spec"]["template"]
    own = {"name": f"{owner['metadata']['name']}-{suffix}", "ownerReferences": _owned_by(owner)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | own,
        "spec": template["spec"],
    }


def scheduler(name):
    """Its pod and its Service, which is headless since the sandbox has few addresses."""
    *_, owner, service = manifests.scheduler(name)
    template = owner["spec"]["template"]
    meta, spec = template["metadata"] | {"name": name}, template["spec"] | {"nodeName": NODE}
    service["spec"]["clusterIP"] = "None"
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}, service


def running(pod, address):
    now, (container,) = _now(), pod["spec"]["containers"]
    digest = hashlib.sha256(pod["metadata"]["uid"].encode()).hexdigest()
    stages = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    state = {"name": container["name"], "image": container["image"], "ready": True, "started": True}
    state |= {"imageID": f"ghcr.io/dask/dask@sha256:{digest}", "containerID": f"containerd://{digest}"}
    return {
        "phase": "Running",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "startTime": now,
        "conditions": [{"type": stage, "status": "True", "lastTransitionTime": now} for stage in stages],
        "containerStatuses": [state | {"restartCount": 0, "state": {"running": {"startedAt": now}}}],
    }


def available(replicas):
    return dict.fromkeys(("replicas", "readyReplicas", "availableReplicas", "updatedReplicas"), replicas)


def active(replicas):
    reasons = {"AbleToScale": "ReadyForNewScale", "ScalingActive": "ValidMetricFound"}
    conditions = [
        {"type": kind, "status": "True", "reason": reason, "lastTransitionTime": _now()}
        for kind, reason in reasons.items()
    ]
    return {"currentReplicas": replicas, "desiredReplicas": replicas, "conditions": conditions}


def _owned_by(owner):
    own = {key: owner["metadata"][key] for key in ("name", "uid")}
    return [{"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True, **own}]


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
