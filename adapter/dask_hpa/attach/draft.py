"""What `attach` must change, as far as the objects alone can tell. It serves files and clusters alike."""

import copy
from dataclasses import replace

from dask_hpa import names
from dask_hpa.attach.autoscalers import plan_autoscaler
from dask_hpa.attach.conflicts import conflicts, doubts, stopped_sidecars
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import (
    LAST_APPLIED,
    Refusal,
    annotations_of,
    labels_of,
    name_of,
    namespace_of,
    pod_labels_of,
    pod_spec_of,
    restore,
)
from dask_hpa.attach.options import DEFAULT_ADAPTER, Options
from dask_hpa.attach.pace import Pace, choose_pace, set_preference
from dask_hpa.attach.plan import Phase, Plan
from dask_hpa.attach.reach import obstacles
from dask_hpa.attach.record import noted, noting, set_settings
from dask_hpa.attach.rollback import count_edit, recovered
from dask_hpa.attach.scheduler import add_probe, has_current_probe
from dask_hpa.attach.scripts import scripts_config_map
from dask_hpa.attach.sidecars import MESHES
from dask_hpa.attach.views import Autoscaler
from dask_hpa.attach.workers import fit_pods, mark_group
from dask_hpa.text import count
from dask_hpa.workload import has_drain, values
from dask_hpa.workload.fields import Json, dig
from dask_hpa.workload.settings import annotation

WITHOUT_PROBE = (
    "a pod is deleted before it is emptied, so what its drain can't save in the grace period is lost, "
    "and tasks that ask for resources are not counted"
)
NO_PROBE = "no_probe"  # In the record: the user declined it.


def draft(objects: NamespaceObjects, deployment: Json, options: Options, earlier: Pace | None = None) -> Plan:
    """`earlier` is the group's pace, where the objects don't show it."""
    scheduler = scheduler_for(objects, deployment, options)
    for problem in conflicts(objects, deployment, scheduler, options.annotations):
        raise Refusal(problem.about(deployment))
    current = objects.autoscaler(deployment)
    as_found, deployment = deployment, recovered(deployment, current)
    keep_pods = options.only_tunes and current is not None and _has_our_pods(deployment, scheduler)
    minimum, maximum = _limits(deployment, current, options)
    pace, notes = choose_pace(earlier or Pace.of(deployment, current), options.prefer, options.window)
    # The annotation may stand beside any minimum, which then holds while the group is awake.
    sleeps = minimum == 0 or (options.minimum is None and _scales_to_zero(deployment))

    plan = Plan(objects.namespace, notes=notes, wording=options.wording)
    plan.notes += [problem.about(deployment) for problem in doubts(objects, deployment, scheduler)]
    home = (options.adapter or DEFAULT_ADAPTER).partition("/")[0]
    plan.notes += [problem.about(deployment) for problem in obstacles(objects, scheduler, home)]
    if deployment is not as_found:
        plan.notes.append(f"deployment/{name_of(deployment)} gets back the settings that a rollback took")
    if not (objects.scripts and keep_pods) or options.probe:
        plan.ensure(Phase.SCRIPTS, objects.scripts, scripts_config_map(namespace_of(deployment)))
    declined = NO_PROBE in noted(deployment) if options.probe is None else not options.probe
    if not options.leave_scheduler:
        _plan_probe(plan, objects, scheduler, options.probe or (False if declined or keep_pods else None))

    def edit(found: Json) -> Json:
        before = recovered(found, current)
        workers = copy.deepcopy(before)
        mark_group(workers, scheduler, scale_to_zero=sleeps and options.via != "keda")
        if not keep_pods:
            in_mesh = bool(objects.injected_into(deployment) & MESHES.keys())
            fit_pods(workers, scheduler, options, in_mesh=in_mesh)
        with noting(workers) as record:
            restore(record, NO_PROBE, declined or None)
        set_preference(workers, pace)
        set_settings(workers, options.settings)
        count_edit(before, workers)
        if workers["spec"].get("replicas") == 0 and not sleeps:  # An HPA leaves a target at zero alone.
            workers["spec"]["replicas"] = minimum
        return workers

    plan.update(Phase.WORKERS, as_found, edit)
    attached = edit(as_found)
    plan.notes += [problem.about(deployment) for problem in stopped_sidecars(objects, attached)]
    moved = pod_spec_of(attached).get("initContainers") != pod_spec_of(deployment).get("initContainers")
    if moved and LAST_APPLIED in annotations_of(deployment):
        plan.notes.append("move the sidecars to initContainers in your manifest too, or applying it fails")
    if (replicas := dig(deployment, "spec").get("replicas") or 0) > maximum:
        plan.notes.append(f"the HPA will at once cut {count(replicas, 'pod')} to the maximum of {maximum}")

    limits = (0 if sleeps and options.via == "keda" else minimum, maximum)
    plan_autoscaler(plan, objects, attached, limits, replace(options, window=pace.window), mend=not keep_pods)
    return plan


def limits_of(deployment: Json, autoscaler: Json) -> tuple[int, int]:
    """As the user gave them: 0 for a group that sleeps."""
    now = Autoscaler.of(autoscaler)
    return 0 if _scales_to_zero(deployment) and now.minimum == 1 else now.minimum, now.maximum


def _scales_to_zero(deployment: Json) -> bool:
    return bool(annotation(annotations_of(deployment), names.SCALE_TO_ZERO, values.truth))


def _has_our_pods(deployment: Json, scheduler: str) -> bool:
    labelled = pod_labels_of(deployment).get(names.SCHEDULER_LABEL) == scheduler
    return labelled and has_drain(pod_spec_of(deployment))


def scheduler_for(objects: NamespaceObjects, deployment: Json, options: Options) -> str:
    scheduler = (
        options.scheduler
        or labels_of(deployment).get(names.SCHEDULER_LABEL)
        or objects.dialled_service(deployment)
    )
    if not scheduler:
        raise Refusal(
            f"deployment/{name_of(deployment)} doesn't show which Service leads to its scheduler; "
            "pass --scheduler SERVICE"
        )
    return str(scheduler)


def _limits(deployment: Json, current: Json | None, options: Options) -> tuple[int, int]:
    name, flags = f"deployment/{name_of(deployment)}", options.wording
    if current is None and options.maximum is None:
        raise Refusal(f"{name} has no HPA yet; pass {flags.maximum}, the most pods that it may have")
    now = Autoscaler.of(current or {})
    low = now.minimum if options.minimum is None else options.minimum
    high = now.maximum if options.maximum is None else options.maximum
    if low < 0 or high < max(low, 1):
        raise Refusal(
            f"{name} can't have a minimum of {low} and a maximum of {high}; "
            f"{flags.maximum} must be at least 1 and at least {flags.minimum}"
        )
    return low, high


def note_no_probe(plan: Plan, cause: str, cure: str) -> None:
    plan.notes.append(
        f"the scheduler lacks the current probe, as {cause}. Without it {WITHOUT_PROBE}; {cure}"
    )


def _plan_probe(plan: Plan, objects: NamespaceObjects, scheduler: str, wanted: bool | None) -> None:
    owner = next(iter(objects.behind(scheduler)), None)
    specs = [pod_spec_of(owner)] if owner else [pod["spec"] for pod in objects.running_behind(scheduler)]
    if any(map(has_current_probe, specs)):
        return
    if wanted is False:
        note_no_probe(plan, "it was not asked for", "pass --probe to add it")
        return
    try:
        if owner is None:
            raise Refusal(
                f"service/{scheduler} selects no Deployment in {objects.where}; "
                f"preload {names.PROBE_PATH} yourself, as docs/probe.md shows"
            )
        plan.update(Phase.SCHEDULER, owner, add_probe)
    except Refusal as refusal:
        if wanted:
            raise Refusal(f"the probe can't be added: {refusal}") from None
        note_no_probe(plan, "it can't be added", str(refusal))
