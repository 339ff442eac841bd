"""What `attach` must change, as far as the objects alone can tell. It serves files and clusters alike."""

from dataclasses import dataclass

from dask_hpa import names
from dask_hpa.onboarding import autoscalers
from dask_hpa.onboarding.autoscalers import Via, limits_of, route_of
from dask_hpa.onboarding.conflicts import conflicts, doubts
from dask_hpa.onboarding.objects import (
    Refusal,
    annotations_of,
    is_ours,
    labels_of,
    name_of,
    pod_spec_of,
)
from dask_hpa.onboarding.plan import Plan
from dask_hpa.onboarding.scheduler import add_probe, has_probe, preloads_may_be_hidden
from dask_hpa.onboarding.scripts import scripts_config_map
from dask_hpa.onboarding.surroundings import Surroundings
from dask_hpa.onboarding.workers import attach_workers
from dask_hpa.text import count
from dask_hpa.workload import read_settings, read_shape
from dask_hpa.workload.fields import Json, dig, items

DEFAULT_ADAPTER = "dask-hpa/dask-hpa"
DEFAULT_TOKEN_SECRET = "dask-hpa-token"
MOST_PODS, LONGEST_WINDOW = 100_000, 3600


@dataclass(frozen=True)
class Options:
    """None keeps what the group has now, or takes the default."""

    scheduler: str | None = None
    minimum: int | None = None
    maximum: int | None = None
    window: int | None = None
    probe: bool = False
    via: Via | None = None
    grace: int | None = None
    zero_tolerance: bool = False  # For files. A cluster is asked whether it has the setting.
    adapter: str | None = None  # For KEDA: the adapter's Service, as NAMESPACE/NAME.
    token_secret: str | None = None  # For KEDA.


def draft(around: Surroundings, deployment: Json, options: Options) -> Plan:
    scheduler, via = scheduler_for(around, deployment, options), options.via or "custom"
    refuse_conflicts(around, deployment, scheduler)
    current = next(iter(around.autoscalers(deployment)), None)
    minimum, maximum, window = _limits(deployment, current, options)
    # The annotation may stand beside any minimum, which then holds while the group is awake.
    annotated = options.minimum is None and read_settings(annotations_of(deployment)).scale_to_zero
    sleeps = annotated or minimum == 0

    plan = Plan(around.namespace)
    plan.notes += [problem.about(deployment) for problem in doubts(around, deployment, scheduler)]
    namespace = dig(deployment, "metadata").get("namespace")
    plan.ensure(around.find("ConfigMap", names.SCRIPTS_CONFIG_MAP), scripts_config_map(namespace))
    _plan_probe(plan, around, deployment, scheduler, options.probe)

    def edit(workers: Json) -> Json:
        to_zero = sleeps and via != "keda"
        workers = attach_workers(workers, scheduler, scale_to_zero=to_zero, grace=options.grace)
        if workers["spec"].get("replicas") == 0 and not sleeps:  # An HPA leaves a target at zero alone.
            workers["spec"]["replicas"] = minimum
        return workers

    plan.update(deployment, edit)
    if (replicas := dig(deployment, "spec").get("replicas") or 0) > maximum:
        plan.notes.append(f"the HPA will at once cut {count(replicas, 'pod')} to the maximum of {maximum}")

    if via == "keda":
        address = _keda_address(around, deployment, current, options)
        wanted = [
            autoscalers.trigger_authentication(
                deployment, token_secret_for(around, name_of(deployment), options)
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
    _plan_autoscaler(plan, around, current, wanted)
    return plan


def scheduler_for(around: Surroundings, deployment: Json, options: Options) -> str:
    scheduler = (
        options.scheduler
        or labels_of(deployment).get(names.SCHEDULER_LABEL)
        or around.dialled_service(deployment)
    )
    if not scheduler:
        raise Refusal(
            f"deployment/{name_of(deployment)} doesn't show which Service leads to its scheduler; "
            "pass --scheduler SERVICE"
        )
    return str(scheduler)


def refuse_conflicts(around: Surroundings, deployment: Json, scheduler: str) -> None:
    for problem in conflicts(around, deployment, scheduler):
        raise Refusal(problem.about(deployment))


def plan_autoscaler_removal(plan: Plan, around: Surroundings, autoscaler: Json) -> None:
    plan.delete(autoscaler)
    credentials = around.find("TriggerAuthentication", name_of(autoscaler))
    if autoscaler["kind"] == "ScaledObject" and credentials and is_ours(credentials):
        plan.delete(credentials)


def token_secret_for(around: Surroundings, name: str, options: Options) -> str:
    references = items(dig(around.find("TriggerAuthentication", name), "spec").get("secretTargetRef"))
    return options.token_secret or next(
        (str(found.get("name")) for found in references), DEFAULT_TOKEN_SECRET
    )


def _limits(deployment: Json, current: Json | None, options: Options) -> tuple[int, int, int]:
    name = f"deployment/{name_of(deployment)}"
    if current is None and options.maximum is None:
        raise Refusal(f"{name} has no HPA yet; pass --max, the most pods that it may have")
    low, high, window = limits_of(current) if current else (1, 1, autoscalers.DEFAULT_WINDOW)
    low = low if options.minimum is None else options.minimum
    high = high if options.maximum is None else options.maximum
    if low < 0 or high < max(low, 1):
        raise Refusal(
            f"{name} can't have a minimum of {low} and a maximum of {high}; "
            "--max must be at least 1 and at least --min"
        )
    return low, high, window if options.window is None else options.window


def _plan_probe(plan: Plan, around: Surroundings, deployment: Json, scheduler: str, wanted: bool) -> None:
    service = around.find("Service", scheduler) or {}
    owner = next(iter(around.behind(service)), None)
    specs = [pod_spec_of(owner)] if owner else [pod["spec"] for pod in around.running_behind(service)]
    if any(map(has_probe, specs)):
        return
    if not wanted:
        if specs and read_shape(pod_spec_of(deployment), annotations_of(deployment)).resources:
            plan.notes.append("tasks that ask for resources can be counted only with the probe; add --probe")
    elif owner is None:
        around.require("Service", scheduler)
        raise Refusal(
            f"--probe edits the scheduler's Deployment, and service/{scheduler} selects none in "
            f"{around.where}; leave it out, and preload {names.PROBE_PATH} as docs/onboarding.md shows"
        )
    else:
        plan.update(owner, add_probe)
        if preloads_may_be_hidden(specs[0]):
            plan.notes.append(
                f"deployment/{name_of(owner)} may get preloads from a script or envFrom; the probe's "
                "variable would replace those from envFrom, and a script's --preload would replace the probe"
            )


def _plan_autoscaler(plan: Plan, around: Surroundings, current: Json | None, wanted: list[Json]) -> None:
    if current and current["kind"] != wanted[-1]["kind"]:
        plan_autoscaler_removal(plan, around, current)
        current = None
    for thing in wanted:
        if current and current["kind"] == thing["kind"]:
            plan.ensure(current, thing | {"metadata": thing["metadata"] | {"name": name_of(current)}})
            continue
        taken = around.find(thing["kind"], name_of(thing))
        if taken and not (thing["kind"] == "TriggerAuthentication" and is_ours(taken)):
            raise Refusal(f"{thing['kind']} {name_of(thing)} exists for another purpose; rename or delete it")
        plan.ensure(taken, thing)


def _keda_address(around: Surroundings, deployment: Json, current: Json | None, options: Options) -> str:
    if current and route_of(current) == "keda" and not options.adapter:
        return str(current["spec"]["triggers"][0]["metadata"]["url"])
    if not around.namespace:
        raise Refusal(f"KEDA's URL holds the group's namespace, and {around.where} names none; pass -n")
    return autoscalers.keda_url(options.adapter or DEFAULT_ADAPTER, around.namespace, name_of(deployment))
