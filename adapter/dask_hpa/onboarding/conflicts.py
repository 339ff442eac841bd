"""What would stop an HPA from sizing a Deployment. `attach` refuses these, and `doctor` reports them."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from dask_hpa import names
from dask_hpa.onboarding.autoscalers import route_of
from dask_hpa.onboarding.objects import (
    LAST_APPLIED,
    annotations_of,
    labels_of,
    name_of,
    owner_of,
    pod_labels_of,
    pod_spec_of,
    selects,
)
from dask_hpa.onboarding.operator.objects import COUNTED_LABEL, has_rivals, scheduler_of
from dask_hpa.onboarding.surroundings import Surroundings
from dask_hpa.workload import InvalidSetting, read_settings, read_shape
from dask_hpa.workload.containers import running
from dask_hpa.workload.fields import Json, dig, items
from dask_hpa.workload.shape import unread


class Problem(NamedTuple):
    check: str
    cause: str
    cure: str

    def about(self, deployment: Json) -> str:
        return f"deployment/{name_of(deployment)}: {self.cause}; {self.cure}"


def conflicts(around: Surroundings, deployment: Json, scheduler: str) -> Iterator[Problem]:
    pod_spec = pod_spec_of(deployment)
    if running(pod_spec, "scheduler"):
        cure = f"only the workers' Deployment may have an HPA or the label {names.SCHEDULER_LABEL}"
        yield Problem("NotWorkers", "it runs a Dask scheduler", cure)
    group = owner_of(deployment, "DaskWorkerGroup")
    if group and COUNTED_LABEL in labels_of(deployment):
        cause = f"it is one worker of DaskWorkerGroup {group}, which the Dask operator scales"
        yield Problem("Conflict", cause, f"run `dask-hpa attach daskworkergroup/{group}`")
    elif group and has_rivals(around, group):
        cause = f"DaskWorkerGroup {group} was scaled up beside it, or still has the operator's workers"
        yield Problem("Conflict", cause, f"run `dask-hpa attach daskworkergroup/{group} --apply`")
    for autoscaler in around.every("DaskAutoscaler"):
        if scheduler_of(autoscaler) == scheduler:
            cause = f"DaskAutoscaler {name_of(autoscaler)} retires workers of any group of its scheduler"
            yield Problem("Conflict", cause, "delete the DaskAutoscaler")
    try:
        read_settings(annotations_of(deployment))
        read_shape(pod_spec, annotations_of(deployment))
    except InvalidSetting as error:
        yield Problem("InvalidSetting", error.cause, error.cure)

    autoscalers = around.autoscalers(deployment)
    if len(autoscalers) > 1:
        listed = " and ".join(f"{found['kind']} {name_of(found)}" for found in autoscalers)
        yield Problem("TwoAutoscalers", f"{listed} all scale it", "delete all but one")
    elif autoscalers and route_of(autoscalers[0]) is None:
        cause = f"{autoscalers[0]['kind']} {name_of(autoscalers[0])} scales it by another metric"
        yield Problem("ForeignAutoscaler", cause, "delete that, then run `dask-hpa attach`")

    for other in around.every("Deployment"):
        if other is not deployment and (
            _claims(deployment, other) or (around.autoscalers(other) and _claims(other, deployment))
        ):
            yield Problem(
                "AmbiguousSelector",
                f"its selector overlaps that of deployment/{name_of(other)}, which stops their HPAs",
                "selectors can't be edited, so create each Deployment again with a label of its own in its "
                "selector (with the dask/dask chart, install one release for each group, with "
                "scheduler.enabled=false, jupyter.enabled=false and worker.custom_scheduler_url)",
            )
    if service := around.find("Service", scheduler):
        selected = around.behind(service)
        if not dig(service, "spec", "selector"):
            cure = "name a Service that selects the scheduler's pod in this namespace"
            yield Problem("NoScheduler", f"service/{scheduler} has no selector", cure)
        elif len(selected) > 1 or (deployment in selected and not running(pod_spec, "scheduler")):
            cause = f"service/{scheduler} selects the pods of {', '.join(map(name_of, selected))}"
            yield Problem("NoScheduler", cause, "make it select only the scheduler's pod")


def doubts(around: Surroundings, deployment: Json, scheduler: str) -> Iterator[Problem]:
    """What deserves a look, but stops nothing."""
    pod_spec = pod_spec_of(deployment)
    try:
        missing = unread(pod_spec, annotations_of(deployment))
    except InvalidSetting:
        missing = []
    if missing:
        words = ", ".join(key.partition("/")[2] for key in missing)
        cause = f"its template doesn't show a worker's {words}, which matters while the group has no pods"
        yield Problem("UnknownShape", cause, f"annotate it with {', '.join(missing)}")
    if (dialled := around.dialled_service(deployment)) not in (None, scheduler):
        cause = f"its workers connect to service/{dialled}, not to service/{scheduler}"
        yield Problem("OtherScheduler", cause, "check that both lead to the same scheduler")
    if len(items(pod_spec.get("containers"))) > max(len(running(pod_spec, "worker")), 1):
        cure = "if the worker needs one, move it to initContainers with restartPolicy: Always"
        yield Problem("Sidecar", "its sidecars are stopped while the worker still drains", cure)
    if dig(deployment, "spec").get("paused"):
        cause = "its rollouts are paused, so changes to its template reach no pod"
        yield Problem("RolloutPaused", cause, "run `kubectl rollout resume`")


def replicas_reset(deployment: Json) -> Iterator[Problem]:
    try:
        applied = json.loads(annotations_of(deployment)[LAST_APPLIED])
    except (KeyError, ValueError, RecursionError):
        applied = None
    if "replicas" in dig(applied, "spec"):
        cause = "its manifest sets replicas, so applying it again resets the size"
        yield Problem("ReplicasInManifest", cause, "take replicas out of it, as docs/gitops.md shows")


def _claims(deployment: Json, other: Json) -> bool:
    return selects(dig(deployment, "spec", "selector"), pod_labels_of(other))
