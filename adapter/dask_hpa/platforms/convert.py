"""From Kubernetes objects to the model."""

import logging
import re
import sys
from collections.abc import Mapping

from msgspec.structs import replace

from dask_hpa import clock, names, text
from dask_hpa.kube import wire
from dask_hpa.model.cluster import Crash, Group, Hpa, Pod, Problem
from dask_hpa.workload import has_drain, read_settings, read_shape, sift
from dask_hpa.workload.containers import drains
from dask_hpa.workload.fields import Json, items
from dask_hpa.workload.shape import STATED, read_lifetime
from dask_hpa.workload.values import quantity

log = logging.getLogger(__name__)

SERVICE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
DEFAULT_TOLERANCE = 0.1
DEFAULT_WINDOW = 300
CRASHES_IN_A_LOOP, CRASH_NEWS = 2, 600.0
CANNOT_START = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")


def group(deployment: wire.Deployment) -> Group:
    """The group without its pods and HPAs. One that can't be read holds its size, and says why."""
    meta, template = deployment.metadata, deployment.spec.template
    failure = deployment.status.condition("ReplicaFailure")
    plain = Group(
        namespace=meta.namespace,
        name=meta.name,
        uid=meta.uid,
        created=meta.created,
        scheduler=meta.labels.get(names.SCHEDULER_LABEL, ""),
        replicas=deployment.spec.replicas,
        labels=meta.labels,
        version=meta.resource_version,
        status_replicas=deployment.status.replicas,
        grace=template.spec.get("terminationGracePeriodSeconds", 30),
        problem=_misuse(deployment),
        create_failure=text.printable(failure.message) if failure and failure.status == "True" else "",
        scaled_by=next((m.manager for m in meta.managed_fields if m.fields_v1.spec.replicas is not None), ""),
        owners=tuple((owner.kind, owner.name) for owner in meta.owner_references),
    )
    return configured(plain, meta.annotations, template.spec)


def configured(plain: Group, annotations: Mapping[str, str], pod_spec: Json | None = None) -> Group:
    """Add what its users wrote. No error in that may hide the group."""
    try:
        usable, problem, ignored = sift(annotations)
        read = replace(
            plain, settings=read_settings(usable), problem=plain.problem or problem, ignored=ignored
        )
        if pod_spec is None:
            return read
        return replace(
            read,
            shape=read_shape(pod_spec, usable),
            stated=tuple(field for field, key in STATED.items() if key in usable),
            has_drain=has_drain(pod_spec),
            draining_containers=tuple(
                str(c.get("name")) for c in items(pod_spec.get("containers")) if drains(c)
            ),
            lifetime=read_lifetime(pod_spec),
        )
    except Exception as error:
        log.exception("can't read the settings of %s", plain)
        finding = (
            f"the adapter failed to read its annotations or its command ({text.printable(repr(error), 80)})"
        )
        return replace(
            plain, problem=Problem(finding, "undo the last change to them, and report this as a bug")
        )


def _misuse(deployment: wire.Deployment) -> Problem | None:
    meta, label = deployment.metadata, names.SCHEDULER_LABEL
    service = meta.labels.get(label, "")
    if not SERVICE_NAME.fullmatch(service):
        return Problem(
            f"the label {label}={service!r} is not a Service's name", "set it to the scheduler's Service"
        )
    if meta.labels.get("dask.org/component") == "scheduler":
        return Problem("it is a scheduler, not a worker group", f"remove its {label} label")
    if deployment.spec.template.metadata.labels.get(label) != service:
        return Problem(
            f"its pod template lacks the label {label}={service}", "add it, or run `dask-hpa attach`"
        )
    return None


def _crash(container: wire.ContainerStatus, now: float) -> Crash | None:
    """One restart is no loop: a worker exits whenever its scheduler does."""
    waiting, ended = container.state.waiting, container.state.terminated or container.last_state.terminated
    if waiting and waiting.reason in CANNOT_START:
        return Crash(container.name, waiting.reason)
    backs_off = waiting is not None and waiting.reason == "CrashLoopBackOff"
    failed = (
        ended and ended.exit_code and ended.finished_at and now - ended.finished_at.timestamp() < CRASH_NEWS
    )
    if container.restart_count < CRASHES_IN_A_LOOP or not (backs_off or failed):
        return None
    how = f", last with exit code {ended.exit_code} ({text.printable(ended.reason, 40)})" if ended else ""
    return Crash(container.name, f"{container.restart_count} restarts{how}")


def pod(source: wire.Pod) -> Pod:
    meta, status, notes = source.metadata, source.status, source.metadata.annotations
    ready, scheduled = status.condition("Ready"), status.condition("PodScheduled")
    # That reason outlasts the gates, until Kubernetes' scheduler first looks at the pod.
    refusal = scheduled if scheduled and scheduled.reason != "SchedulingGated" else None
    ready_since = None
    if ready and ready.status == "True":
        ready_since = ready.last_transition_time.timestamp() if ready.last_transition_time else meta.created
    containers = (*status.init_container_statuses, *status.container_statuses)
    states = (container.state for container in containers)
    variables = (variable for container in source.spec.containers for variable in container.env)
    protected = tuple(key for key in names.PROTECTIONS if key in notes.get(names.PROTECTED, "").split(","))
    return Pod(
        name=meta.name,
        uid=meta.uid,
        created=meta.created,
        owner=sys.intern(meta.controller),
        phase=sys.intern(status.phase),
        scheduled=bool(source.spec.node_name),
        ready_since=ready_since,
        terminating=meta.deletion_timestamp is not None,
        ip=status.pod_ip,
        other_ips=tuple(each.ip for each in status.pod_ips if each.ip != status.pod_ip),
        worker_name=next(
            (variable.value for variable in variables if variable.name == "DASK_WORKER_NAME"), ""
        ),
        unschedulable=text.printable(refusal.message) if refusal and refusal.status == "False" else "",
        gates=tuple(gate.name for gate in source.spec.scheduling_gates),
        waiting=next((state.waiting.reason for state in states if state.waiting), ""),
        cost=whole(notes.get(names.DELETION_COST)),
        our_cost=whole(notes.get(names.OUR_COST)),
        protected=protected,
        others_protections=tuple(key for key in names.PROTECTIONS if key in notes and key not in protected),
        crash=next(filter(None, (_crash(container, clock.now()) for container in containers)), None),
        node=sys.intern(source.spec.node_name),
    )


def whole(value: str | None) -> int | None:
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
        may_shrink=spec.behavior.scale_down.select_policy != "Disabled",
    )


def _tolerance(given: str | None) -> float:
    tolerance = quantity(given)
    return DEFAULT_TOLERANCE if tolerance is None else tolerance
