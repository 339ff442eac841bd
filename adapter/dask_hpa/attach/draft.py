"""What `attach` must change, as far as the objects alone can tell. It serves files and clusters alike."""

import re
from dataclasses import dataclass, field
from functools import partial

from dask_hpa import names
from dask_hpa.attach import autoscalers
from dask_hpa.attach.conflicts import conflicts, doubts, stopped_sidecars
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import (
    LAST_APPLIED,
    Refusal,
    annotations_of,
    is_ours,
    labels_of,
    name_of,
    pod_labels_of,
    pod_spec_of,
    restore,
)
from dask_hpa.attach.pace import Pace, Prefer, choose_pace, set_preference
from dask_hpa.attach.plan import Phase, Plan
from dask_hpa.attach.reach import obstacles
from dask_hpa.attach.record import read_record, write_record
from dask_hpa.attach.rollback import copy_of, count_edit, recovered
from dask_hpa.attach.scheduler import add_probe, has_current_probe
from dask_hpa.attach.scripts import scripts_config_map
from dask_hpa.attach.settings import Wanted, set_settings
from dask_hpa.attach.sidecars import MESHES
from dask_hpa.attach.views import Autoscaler, Via
from dask_hpa.attach.wording import COMMAND_LINE, Wording
from dask_hpa.attach.workers import attach_workers
from dask_hpa.text import count
from dask_hpa.workload import has_drain, values
from dask_hpa.workload.fields import Json, dig, items
from dask_hpa.workload.settings import annotation

DEFAULT_ADAPTER = "dask-hpa/dask-hpa"
DEFAULT_TOKEN_SECRET = "dask-hpa-token"
MOST_PODS, LONGEST_WINDOW = 100_000, 3600
WITHOUT_PROBE = (
    "a pod is deleted before it is emptied, so what its drain can't save in the grace period is lost, "
    "and tasks that ask for resources are not counted"
)


@dataclass(frozen=True)
class Options:
    """None keeps what the group has now, or takes the default.

    A flag is declared in `cli/attach.py`, has its field here, and is read by the one module that acts on it.
    A flag that only sets an annotation needs just the first.
    """

    scheduler: str | None = None
    minimum: int | None = None
    maximum: int | None = None
    window: int | None = None
    probe: bool | None = None  # None adds it where that risks no work. True insists.
    leave_scheduler: bool = False  # The caller sees to the probe.
    via: Via | None = None
    grace: int | None = None
    zero_tolerance: bool = False  # For files. A cluster is asked whether it has the setting.
    native_sidecars: bool = True  # The cluster has them.
    adapter: str | None = None  # For KEDA: the adapter's Service, as NAMESPACE/NAME.
    token_secret: str | None = None  # For KEDA.
    python: str | None = None  # The drain's interpreter, or "auto".
    force: bool = False
    in_place: bool = False  # Even if Flux, Argo CD or Helm manages the objects.
    wording: Wording = COMMAND_LINE
    prefer: Prefer | None = None
    settings: Wanted = field(default_factory=dict)

    @property
    def annotations(self) -> Wanted:
        """All that were asked for, the preference among them."""
        preference = {names.PREFER: None if self.prefer == "off" else self.prefer}
        return {**self.settings, **(preference if self.prefer else {})}

    @property
    def only_tunes(self) -> bool:
        """It changes a limit or a setting, and nothing in the pods' template, so no pod may restart."""
        tunes = bool(self.annotations) or (self.minimum, self.maximum, self.window) != (None, None, None)
        return tunes and self.grace is None and self.python is None


def draft(objects: NamespaceObjects, deployment: Json, options: Options, earlier: Pace | None = None) -> Plan:
    """`earlier` is the group's pace, where the objects don't show it."""
    scheduler, via = scheduler_for(objects, deployment, options), options.via or "custom"
    refuse_conflicts(objects, deployment, scheduler, options)
    current = next(iter(objects.autoscalers(deployment)), None)
    as_found, deployment = deployment, recovered(deployment, current)
    keep_pods = options.only_tunes and current is not None and _has_our_pods(deployment, scheduler)
    minimum, maximum = _limits(deployment, current, options)
    pace, notes = choose_pace(earlier or Pace.of(deployment, current), options.prefer, options.window)
    window = pace.window or 0
    # The annotation may stand beside any minimum, which then holds while the group is awake.
    annotated = options.minimum is None and annotation(
        annotations_of(deployment), names.SCALE_TO_ZERO, values.truth
    )
    sleeps = annotated or minimum == 0

    plan = Plan(objects.namespace, notes=notes, wording=options.wording)
    plan.notes += [problem.about(deployment) for problem in doubts(objects, deployment, scheduler)]
    home = (options.adapter or DEFAULT_ADAPTER).partition("/")[0]
    plan.notes += [problem.about(deployment) for problem in obstacles(objects, scheduler, home)]
    if deployment is not as_found:
        plan.notes.append(f"deployment/{name_of(deployment)} gets back the settings that a rollback took")
    scripts = objects.find("ConfigMap", names.SCRIPTS_CONFIG_MAP)
    if not (scripts and keep_pods) or options.probe:
        plan.ensure(Phase.SCRIPTS, scripts, scripts_config_map(dig(deployment, "metadata").get("namespace")))
    declined = declined_probe(deployment) if options.probe is None else not options.probe
    if not options.leave_scheduler:
        _plan_probe(plan, objects, scheduler, options.probe or (False if declined or keep_pods else None))

    def edit(found: Json) -> Json:
        before = recovered(found, current)
        to_zero = sleeps and via != "keda"
        workers = attach_workers(
            before,
            scheduler,
            scale_to_zero=to_zero,
            grace=options.grace,
            python=options.python,
            keep_pods=keep_pods,
            native_sidecars=options.native_sidecars,
            in_mesh=bool(objects.injected_into(deployment) & MESHES.keys()),
        )
        _note_declined_probe(workers, declined)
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

    if via == "keda":
        address = _keda_address(objects, deployment, current, options)
        wanted = [
            autoscalers.trigger_authentication(
                deployment, token_secret_for(objects, name_of(deployment), options)
            ),
            autoscalers.scaled_object(
                deployment, 0 if sleeps else minimum, maximum, window=window, url=address
            ),
        ]
    else:
        wanted = [
            autoscalers.horizontal_autoscaler(
                deployment, minimum, maximum, window=window, via=via, zero_tolerance=options.zero_tolerance
            )
        ]
    restore(wanted[-1]["metadata"], "annotations", copy_of(attached, current))
    _plan_autoscaler(plan, objects, current, wanted, mend=not keep_pods)
    return plan


def limits_of(deployment: Json, autoscaler: Json) -> tuple[int, int]:
    """As the user gave them: 0 for a group that sleeps."""
    now = Autoscaler.of(autoscaler)
    sleeps = annotation(annotations_of(deployment), names.SCALE_TO_ZERO, values.truth)
    return 0 if sleeps and now.minimum == 1 else now.minimum, now.maximum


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


def refuse_conflicts(objects: NamespaceObjects, deployment: Json, scheduler: str, options: Options) -> None:
    for problem in conflicts(objects, deployment, scheduler, options.annotations):
        raise Refusal(problem.about(deployment))


def plan_autoscaler_removal(plan: Plan, phase: Phase, objects: NamespaceObjects, autoscaler: Json) -> None:
    plan.delete(phase, autoscaler)
    credentials = objects.find("TriggerAuthentication", name_of(autoscaler))
    if autoscaler["kind"] == "ScaledObject" and credentials and is_ours(credentials):
        plan.delete(phase, credentials)


def token_secret_for(objects: NamespaceObjects, name: str, options: Options) -> str:
    references = items(dig(objects.find("TriggerAuthentication", name), "spec").get("secretTargetRef"))
    return options.token_secret or next(
        (str(found.get("name")) for found in references), DEFAULT_TOKEN_SECRET
    )


def _limits(deployment: Json, current: Json | None, options: Options) -> tuple[int, int]:
    name = f"deployment/{name_of(deployment)}"
    if current is None and options.maximum is None:
        raise Refusal(
            f"{name} has no HPA yet; pass {options.wording.maximum}, the most pods that it may have"
        )
    now = Autoscaler.of(current) if current else None
    low, high = (now.minimum, now.maximum) if now else (1, 1)
    low = low if options.minimum is None else options.minimum
    high = high if options.maximum is None else options.maximum
    if low < 0 or high < max(low, 1):
        raise Refusal(
            f"{name} can't have a minimum of {low} and a maximum of {high}; "
            f"{options.wording.maximum} must be at least 1 and at least {options.wording.minimum}"
        )
    return low, high


def note_no_probe(plan: Plan, cause: str, cure: str) -> None:
    plan.notes.append(
        f"the scheduler lacks the current probe, as {cause}. Without it {WITHOUT_PROBE}; {cure}"
    )


def _plan_probe(plan: Plan, objects: NamespaceObjects, scheduler: str, wanted: bool | None) -> None:
    service = objects.find("Service", scheduler) or {}
    owner = next(iter(objects.behind(service)), None)
    specs = [pod_spec_of(owner)] if owner else [pod["spec"] for pod in objects.running_behind(service)]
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


def declined_probe(deployment: Json) -> bool:
    return "no_probe" in dig(read_record(deployment), "workers")


def _note_declined_probe(attached: Json, declined: bool) -> None:
    record = read_record(attached)
    restore(record["workers"], "no_probe", declined or None)
    write_record(attached, record)


def _plan_autoscaler(
    plan: Plan, objects: NamespaceObjects, current: Json | None, wanted: list[Json], *, mend: bool
) -> None:
    spec = partial(autoscalers.spec_keeping, wanted=wanted[-1], mend=mend)
    if current and current["kind"] != wanted[-1]["kind"]:
        wanted = [*wanted[:-1], wanted[-1] | {"spec": spec(current)}]
        plan_autoscaler_removal(plan, Phase.AUTOSCALER, objects, current)
        current = None
    for thing in wanted:
        if current and current["kind"] == thing["kind"]:
            plan.ensure(
                Phase.AUTOSCALER,
                current,
                thing | {"metadata": thing["metadata"] | {"name": name_of(current)}},
                spec,
            )
            continue
        taken = objects.find(thing["kind"], name_of(thing))
        if taken and not (thing["kind"] == "TriggerAuthentication" and is_ours(taken)):
            raise Refusal(f"{thing['kind']} {name_of(thing)} exists for another purpose; rename or delete it")
        plan.ensure(Phase.AUTOSCALER, taken, thing)


def _keda_address(objects: NamespaceObjects, deployment: Json, current: Json | None, options: Options) -> str:
    if current and Autoscaler.of(current).route == "keda" and not options.adapter:
        stored = str(current["spec"]["triggers"][0]["metadata"]["url"])
        return re.sub(r"^http://([^/]*):8080/", r"https://\1:8443/", stored)  # The token needs TLS.
    if not objects.namespace:
        raise Refusal(f"KEDA's URL holds the group's namespace, and {objects.where} names none; pass -n")
    return autoscalers.keda_url(options.adapter or DEFAULT_ADAPTER, objects.namespace, name_of(deployment))
