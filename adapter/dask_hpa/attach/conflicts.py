"""What would stop an HPA from sizing a Deployment. `attach` refuses these, and `doctor` reports them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from dask_hpa import names
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import (
    LAST_APPLIED,
    annotations_of,
    json_in,
    name_of,
    pod_labels_of,
    pod_spec_of,
    selects,
)
from dask_hpa.attach.sidecars import MESHES, can_be_native, sidecars_of
from dask_hpa.attach.views import Autoscaler
from dask_hpa.platforms.inventory import PLATFORMS
from dask_hpa.text import printable
from dask_hpa.workload import InvalidSetting, read_shape, sift
from dask_hpa.workload.containers import running
from dask_hpa.workload.fields import Json, dig
from dask_hpa.workload.shape import unread


class Problem(NamedTuple):
    check: str
    cause: str
    cure: str

    def about(self, deployment: Json) -> str:
        return f"deployment/{name_of(deployment)}: {self.cause}; {self.cure}"


def conflicts(
    objects: NamespaceObjects, deployment: Json, scheduler: str, replaced: Collection[str] = ()
) -> Iterator[Problem]:
    """`replaced` are annotations that are about to get new values."""
    pod_spec = pod_spec_of(deployment)
    if running(pod_spec, "scheduler"):
        cure = f"only the workers' Deployment may have an HPA or the label {names.SCHEDULER_LABEL}"
        yield Problem("NotWorkers", "it runs a Dask scheduler", cure)
    for platform in PLATFORMS:
        for found in platform.conflicts(deployment, scheduler, objects.listed):
            yield Problem("Conflict", *found)
    kept = {key: text for key, text in annotations_of(deployment).items() if key not in replaced}
    try:
        if wrong := sift(kept).problem:
            yield Problem("InvalidSetting", *wrong)
        else:
            read_shape(pod_spec, annotations_of(deployment))
    except InvalidSetting as error:
        yield Problem("InvalidSetting", error.cause, error.cure)

    autoscalers = objects.autoscalers(deployment)
    if len(autoscalers) > 1:
        listed = " and ".join(f"{found['kind']} {name_of(found)}" for found in autoscalers)
        yield Problem("TwoAutoscalers", f"{listed} all scale it", "delete all but one")
    elif autoscalers and Autoscaler.of(autoscalers[0]).route is None:
        cause = f"{autoscalers[0]['kind']} {name_of(autoscalers[0])} scales it by another metric"
        yield Problem("ForeignAutoscaler", cause, "delete that, then run `dask-hpa attach`")

    for other in objects.every("Deployment"):
        if other is not deployment and (
            _claims(deployment, other) or (objects.autoscalers(other) and _claims(other, deployment))
        ):
            yield Problem(
                "AmbiguousSelector",
                f"its selector overlaps that of deployment/{name_of(other)}, which stops their HPAs",
                "selectors can't be edited, so create each Deployment again with a label of its own in its "
                "selector (with the dask/dask chart, install one release for each group, with "
                "scheduler.enabled=false, jupyter.enabled=false and worker.custom_scheduler_url)",
            )
    if service := objects.find("Service", scheduler):
        selected = objects.behind(scheduler)
        if not dig(service, "spec", "selector"):
            cure = "name a Service that selects the scheduler's pod in this namespace"
            yield Problem("NoScheduler", f"service/{scheduler} has no selector", cure)
        elif len(selected) > 1 or (deployment in selected and not running(pod_spec, "scheduler")):
            cause = f"service/{scheduler} selects the pods of {', '.join(map(name_of, selected))}"
            yield Problem("NoScheduler", cause, "make it select only the scheduler's pod")


def doubts(objects: NamespaceObjects, deployment: Json, scheduler: str) -> Iterator[Problem]:
    """What deserves a look, but stops nothing."""
    pod_spec = pod_spec_of(deployment)
    try:
        missing = unread(pod_spec, annotations_of(deployment))
    except InvalidSetting:
        missing = []
    for ignored in sift(annotations_of(deployment)).ignored:
        yield Problem("IgnoredSetting", *ignored)
    if missing:
        words = ", ".join(key.partition("/")[2] for key in missing)
        cause = f"its template doesn't show a worker's {words}, which matters while the group has no pods"
        yield Problem("UnknownShape", cause, f"annotate it with {', '.join(missing)}")
    if (dialled := objects.dialled_service(deployment)) not in (None, scheduler):
        cause = f"its workers connect to service/{dialled}, not to service/{scheduler}"
        yield Problem("OtherScheduler", cause, "check that both lead to the same scheduler")
    if dig(deployment, "spec").get("paused"):
        cause = "its rollouts are paused, so changes to its template reach no pod"
        yield Problem("RolloutPaused", cause, "run `kubectl rollout resume`")


def stopped_sidecars(objects: NamespaceObjects, deployment: Json, attach: str = "") -> Iterator[Problem]:
    """`attach` is the cure for those that the command can keep alive. Without it they are left out."""
    asked = dig(deployment, "spec", "template", "metadata", "annotations")
    cures = {}
    for sidecar in sidecars_of(pod_spec_of(deployment)):
        by_hand = "move it to initContainers with restartPolicy: Always, which needs Kubernetes 1.29"
        cures[str(sidecar.get("name"))] = (can_be_native(sidecar) and attach) or by_hand
    for name in objects.injected_into(deployment) | (cures.keys() & MESHES.keys()):
        by_mesh = "have it injected as a native sidecar, which may need a newer injector, or leave it out"
        if name in MESHES and MESHES[name] not in asked and attach:
            cures[name] = attach
        elif attach or asked.get(MESHES.get(name, "")) != "true":  # Or else new pods may be right.
            cures[name] = by_mesh
    for name, cure in sorted(cures.items()):
        yield Problem("Sidecar", f"its sidecar {printable(name)} stops while the worker still drains", cure)


def replicas_reset(deployment: Json) -> Iterator[Problem]:
    if "replicas" in dig(json_in(deployment, LAST_APPLIED), "spec"):
        cause = "its manifest sets replicas, so applying it again resets the size"
        yield Problem("ReplicasInManifest", cause, "take replicas out of it, as docs/gitops.md shows")


def _claims(deployment: Json, other: Json) -> bool:
    return selects(dig(deployment, "spec", "selector"), pod_labels_of(other))
