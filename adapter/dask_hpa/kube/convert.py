"""From Kubernetes objects to the model."""

import re
import sys

from dask_hpa import names, text
from dask_hpa.kube import wire
from dask_hpa.model.cluster import Group, Hpa, Pod, PodShape, Settings
from dask_hpa.workload import InvalidSetting, has_drain, read_settings, read_shape

SERVICE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
DEFAULT_TOLERANCE = 0.1
DEFAULT_WINDOW = 300

_SHAPE_ANNOTATIONS = {
    "processes": names.PROCESSES,
    "threads": names.THREADS,
    "memory": names.MEMORY,
    "resources": names.RESOURCES,
}


def group(deployment: wire.Deployment) -> Group:
    """The group without its pods and HPAs."""
    meta, template = deployment.metadata, deployment.spec.template
    shape, settings, problem = PodShape(), Settings(), _misuse(deployment)
    try:
        settings = read_settings(meta.annotations)
        shape = read_shape(template.spec, meta.annotations)
    except InvalidSetting as error:
        problem = problem or str(error)
    failure = deployment.status.condition("ReplicaFailure")
    return Group(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        scheduler=meta.labels.get(names.SCHEDULER_LABEL, ""),
        replicas=deployment.spec.replicas,
        shape=shape,
        stated=tuple(field for field, key in _SHAPE_ANNOTATIONS.items() if key in meta.annotations),
        settings=settings,
        labels=meta.labels,
        version=meta.resource_version,
        status_replicas=deployment.status.replicas,
        has_drain=has_drain(template.spec),
        grace=template.spec.get("terminationGracePeriodSeconds", 30),
        problem=problem,
        create_failure=text.printable(failure.message) if failure and failure.status == "True" else "",
    )


def _misuse(deployment: wire.Deployment) -> str:
    meta, label = deployment.metadata, names.SCHEDULER_LABEL
    service = meta.labels.get(label, "")
    if not SERVICE_NAME.fullmatch(service):
        return f"the label {label}={service!r} is not a Service's name; set it to the scheduler's Service"
    # The operator copies a DaskCluster's labels onto everything that it makes.
    if meta.labels.get("dask.org/component") == "scheduler":
        return f"it is a scheduler, not a worker group; remove its {label} label"
    by_operator = any(owner.kind.startswith("Dask") for owner in meta.owner_references)
    if by_operator and "dask.org/workergroup-name" in meta.labels:
        return f"the Dask operator runs it; remove the {label} label and attach the DaskWorkerGroup"
    if deployment.spec.template.metadata.labels.get(label) != service:
        return f"its pod template lacks the label {label}={service}; add it, or run `dask-hpa attach`"
    return ""


def pod(source: wire.Pod) -> Pod:
    meta, status, notes = source.metadata, source.status, source.metadata.annotations
    ready, scheduled = status.condition("Ready"), status.condition("PodScheduled")
    created = meta.creation_timestamp.timestamp() if meta.creation_timestamp else 0.0
    ready_since = None
    if ready and ready.status == "True":
        ready_since = ready.last_transition_time.timestamp() if ready.last_transition_time else created
    states = (container.state for container in (*status.init_container_statuses, *status.container_statuses))
    variables = (variable for container in source.spec.containers for variable in container.env)
    protected = tuple(key for key in names.PROTECTIONS if key in notes.get(names.PROTECTED, "").split(","))
    return Pod(
        name=meta.name,
        uid=meta.uid,
        created=created,
        owner=sys.intern(meta.controller),
        phase=sys.intern(status.phase),
        scheduled=bool(source.spec.node_name),
        ready_since=ready_since,
        terminating=meta.deletion_timestamp is not None,
        ip=status.pod_ip,
        worker_name=next(
            (variable.value for variable in variables if variable.name == "DASK_WORKER_NAME"), ""
        ),
        unschedulable=text.printable(scheduled.message) if scheduled and scheduled.status == "False" else "",
        waiting=next((state.waiting.reason for state in states if state.waiting), ""),
        cost=_cost(notes.get(names.DELETION_COST)),
        our_cost=_cost(notes.get(names.OUR_COST)),
        protected=protected,
        own_protections=tuple(key for key in names.PROTECTIONS if key in notes and key not in protected),
    )


def _cost(value: str | None) -> int | None:
    return int(value) if value and re.fullmatch(r"-?[0-9]{1,10}", value) else None


def hpa(source: wire.Hpa) -> Hpa:
    spec, active = source.spec, source.status.condition("ScalingActive")
    window = spec.behavior.scale_down.stabilization_window_seconds
    by_keda = any(owner.kind == "ScaledObject" for owner in source.metadata.owner_references)
    failing = active and active.status != "True" and active.reason != "ScalingDisabled"
    return Hpa(
        name=source.metadata.name,
        minimum=spec.min_replicas,
        maximum=spec.max_replicas,
        down_window=DEFAULT_WINDOW if window is None else window,
        up_tolerance=_tolerance(spec.behavior.scale_up.tolerance),
        down_tolerance=_tolerance(spec.behavior.scale_down.tolerance),
        active=active is not None and active.status == "True",
        message=text.printable(active.message, 800) if active and failing else "",
        crosses_zero=spec.min_replicas == 0 or (by_keda and spec.min_replicas == 1),
    )


def _tolerance(quantity: str | None) -> float:
    if not (match := re.fullmatch(r"([0-9.]+(?:e-?[0-9]+)?)([mun]?)", quantity or "")):
        return DEFAULT_TOLERANCE
    return float(match[1]) * {"": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}[match[2]]
