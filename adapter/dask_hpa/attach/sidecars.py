"""Keeps a worker pod's other containers alive while it drains.

Kubernetes stops a pod's ordinary containers together, but a native sidecar only once they have ended.
"""

from dask_hpa.attach.objects import append, discard, entry, pod_spec_of, remove, section
from dask_hpa.workload.containers import containers_of
from dask_hpa.workload.fields import Json, dig, items

# By the container that each mesh injects: the annotation that has it injected as a native sidecar.
MESHES = {
    "istio-proxy": "sidecar.istio.io/nativeSidecar",
    "linkerd-proxy": "config.alpha.linkerd.io/proxy-enable-native-sidecar",
}


def sidecars_of(pod_spec: Json) -> list[Json]:
    workers = containers_of(pod_spec, "worker")
    return [container for container in items(pod_spec.get("containers")) if container not in workers]


def can_be_native(container: Json) -> bool:
    """The worker would wait for its start, which might wait for the worker. A mesh's stub is no container."""
    waits = container.get("startupProbe") or dig(container, "lifecycle", "postStart")
    return not waits and not container.get("restartPolicy") and container.get("name") not in MESHES


def keep_sidecars(deployment: Json, record: Json, *, meshes: bool) -> None:
    """Edits the Deployment in place, and notes in the record's part for the workers what it did."""
    pod_spec = pod_spec_of(deployment)
    places = [container.get("name") for container in items(pod_spec.get("containers"))]
    for sidecar in filter(can_be_native, sidecars_of(pod_spec)):
        section(record, "sidecars")[sidecar["name"]] = places.index(sidecar["name"])
        remove(pod_spec, "containers", sidecar["name"])
        append(pod_spec, "initContainers", sidecar | {"restartPolicy": "Always"})
    for key in MESHES.values() if meshes else ():
        annotations = section(deployment, "spec", "template", "metadata", "annotations")
        if key not in annotations:
            annotations[key] = section(record, "meshes")[key] = "true"


def restore_sidecars(deployment: Json, record: Json) -> None:
    pod_spec, metadata = pod_spec_of(deployment), dig(deployment, "spec", "template", "metadata")
    places = {name: place for name, place in dig(record, "sidecars").items() if isinstance(place, int)}
    for name in sorted(places, key=places.__getitem__):
        if sidecar := entry(pod_spec, "initContainers", name):
            remove(pod_spec, "initContainers", name)
            sidecar.pop("restartPolicy", None)
            pod_spec["containers"].insert(places[name], sidecar)
    for key, value in dig(record, "meshes").items():
        if dig(metadata, "annotations").get(key) == value:
            discard(metadata, "annotations", key)
