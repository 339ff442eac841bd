"""The HPA for a group, or the objects that have KEDA make one."""

import copy
import re
from functools import partial

from dask_hpa import names
from dask_hpa.attach.namespace import KEDA_API, NamespaceObjects
from dask_hpa.attach.objects import MANAGED_BY, Refusal, is_ours, name_of, reference, restore, section
from dask_hpa.attach.options import DEFAULT_ADAPTER, DEFAULT_TOKEN_SECRET, Options
from dask_hpa.attach.plan import Phase, Plan
from dask_hpa.attach.rollback import copy_of
from dask_hpa.attach.views import DEFAULT_WINDOW, KEDA_ROUTE, KEDAS_HPA, Autoscaler, Via, behavior_in
from dask_hpa.workload.fields import Json, dig, items

_CREDENTIALS = "TriggerAuthentication"
_ANY_GROWTH = 100_000  # Kubernetes has no way to say "no limit".


def plan_autoscaler(
    plan: Plan, objects: NamespaceObjects, group: Json, limits: tuple[int, int], options: Options, mend: bool
) -> None:
    """`group` is the Deployment as attach leaves it. With `mend`, a tolerance that is missing is added."""
    current, window, via = objects.autoscaler(group), options.window or 0, options.via or "custom"
    if via == "keda":
        wanted = _scaled_object(group, *limits, window=window, url=_keda_url(objects, group, options))
    else:
        tolerance = bool(options.zero_tolerance)
        wanted = horizontal_autoscaler(group, *limits, window=window, via=via, zero_tolerance=tolerance)
    restore(wanted["metadata"], "annotations", copy_of(group, current))
    spec = partial(_spec_keeping, wanted=wanted, mend=mend)
    if current and current["kind"] != wanted["kind"]:
        wanted["spec"] = spec(current)
        plan_autoscaler_removal(plan, Phase.AUTOSCALER, objects, current)
        current = None

    if via == "keda":
        credentials = objects.find(_CREDENTIALS, name_of(group))
        if credentials and not is_ours(credentials):
            raise _taken(credentials)
        token = {"parameter": "token", "name": token_secret(objects, group, options), "key": "token"}
        ours = _beside(group, KEDA_API, _CREDENTIALS, {"secretTargetRef": [token]})
        plan.ensure(Phase.AUTOSCALER, credentials, ours)
    if current:
        wanted["metadata"]["name"] = name_of(current)
    elif namesake := objects.find(wanted["kind"], name_of(wanted)):
        raise _taken(namesake)
    plan.ensure(Phase.AUTOSCALER, current, wanted, spec if current else None)


def _taken(thing: Json) -> Refusal:
    return Refusal(f"{thing['kind']} {name_of(thing)} exists for another purpose; rename or delete it")


def plan_autoscaler_removal(plan: Plan, phase: Phase, objects: NamespaceObjects, autoscaler: Json) -> None:
    plan.delete(phase, autoscaler)
    credentials = objects.find(_CREDENTIALS, name_of(autoscaler))
    if autoscaler["kind"] == "ScaledObject" and credentials and is_ours(credentials):
        plan.delete(phase, credentials)


def horizontal_autoscaler(
    deployment: Json,
    minimum: int,
    maximum: int,
    *,
    window: int = DEFAULT_WINDOW,
    via: Via = "custom",
    zero_tolerance: bool = False,
) -> Json:
    """It never goes below one pod: the adapter's waker crosses zero."""
    name = name_of(deployment)
    group = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    target = {"type": "AverageValue", "averageValue": "1"}
    if via == "custom":
        source = {"describedObject": dict(group), "metric": {"name": names.METRIC}, "target": target}
        metric = {"type": "Object", "object": source}
    elif len(name) > 63:
        raise Refusal(f"deployment/{name}: a selector can't hold a name over 63 characters; use --via custom")
    else:
        selected = {"name": names.METRIC, "selector": {"matchLabels": {names.GROUP_SELECTOR_KEY: name}}}
        metric = {"type": "External", "external": {"metric": selected, "target": target}}
    spec = {
        "scaleTargetRef": group,
        "minReplicas": max(minimum, 1),
        "maxReplicas": maximum,
        "metrics": [metric],
        "behavior": _behavior(window, zero_tolerance),
    }
    return _beside(deployment, "autoscaling/v2", "HorizontalPodAutoscaler", spec)


def token_secret(objects: NamespaceObjects, group: Json, options: Options) -> str:
    references = items(dig(objects.find(_CREDENTIALS, name_of(group)), "spec").get("secretTargetRef"))
    return options.token_secret or (str(references[0].get("name")) if references else DEFAULT_TOKEN_SECRET)


def _keda_url(objects: NamespaceObjects, group: Json, options: Options) -> str:
    current = objects.autoscaler(group)
    if current and Autoscaler.of(current).route == "keda" and not options.adapter:
        stored = str(current["spec"]["triggers"][0]["metadata"]["url"])
        return re.sub(r"^http://([^/]*):8080/", r"https://\1:8443/", stored)  # The token needs TLS.
    if not objects.namespace:
        raise Refusal(f"KEDA's URL holds the group's namespace, and {objects.where} names none; pass -n")
    home, _, service = (options.adapter or DEFAULT_ADAPTER).partition("/")
    return f"https://{service}.{home}.svc:8443{KEDA_ROUTE}{objects.namespace}/groups/{name_of(group)}"


def _scaled_object(deployment: Json, minimum: int, maximum: int, *, window: int, url: str) -> Json:
    """With no `fallback`, KEDA holds the size while the adapter answers 503."""
    name = name_of(deployment)
    if len(f"keda-hpa-{name}") > 63:
        raise Refusal(
            f"deployment/{name}: KEDA can't name an HPA after it; use a name of 54 characters or less"
        )
    trigger = {
        "type": "metrics-api",
        "metricType": "AverageValue",
        "metadata": {"url": url, "valueLocation": "value", "targetValue": "1", "authMode": "bearer"},
        "authenticationRef": {"name": name},
    }
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "minReplicaCount": minimum,
        "maxReplicaCount": maximum,
        "advanced": {"horizontalPodAutoscalerConfig": {"behavior": _behavior(window, False)}},
        "triggers": [trigger],
    } | ({"pollingInterval": 2, "cooldownPeriod": window} if minimum == 0 else {})
    return _beside(deployment, KEDA_API, "ScaledObject", spec)


def _spec_keeping(current: Json, wanted: Json, *, mend: bool) -> Json:
    """The limits, window and metric of `wanted`, and all else that the user gave `current`, of any kind."""
    spec = copy.deepcopy(dig(wanted, "spec"))
    ours = behavior_in(spec)
    window, same_kind = Autoscaler.of(wanted).window, current["kind"] == wanted["kind"]
    new_window = window != Autoscaler.of(current).window
    if same_kind:
        own = copy.deepcopy(dig(current, "spec"))
        asked = {"minReplicas", "maxReplicas", "metrics", "minReplicaCount", "maxReplicaCount"}
        asked |= {"cooldownPeriod"} if new_window else set()
        spec |= own | {key: spec[key] for key in asked & spec.keys()}
        for trigger, fresh in zip(spec.get("triggers", ()), wanted["spec"].get("triggers", ()), strict=False):
            section(trigger, "metadata")["url"] = fresh["metadata"]["url"]

    behavior = copy.deepcopy(behavior_in(dig(current, "spec"))) or ours
    if new_window:
        section(behavior, "scaleDown")["stabilizationWindowSeconds"] = window
    for direction, rules in ours.items():
        if "tolerance" in rules and (mend or not same_kind):
            section(behavior, direction).setdefault("tolerance", rules["tolerance"])
        elif not same_kind:  # Older releases of KEDA don't have the field.
            dig(behavior, direction).pop("tolerance", None)
    section(spec, *(KEDAS_HPA if wanted["kind"] == "ScaledObject" else ()))["behavior"] = behavior
    return spec


def _behavior(window: int, zero_tolerance: bool) -> Json:
    def rules(seconds: int, kind: str, value: int) -> Json:
        return {
            "stabilizationWindowSeconds": seconds,
            "selectPolicy": "Max",
            "policies": [{"type": kind, "value": value, "periodSeconds": 15}],
        } | ({"tolerance": "0"} if zero_tolerance else {})

    return {"scaleUp": rules(0, "Pods", _ANY_GROWTH), "scaleDown": rules(window, "Percent", 100)}


def _beside(deployment: Json, api_version: str, kind: str, spec: Json) -> Json:
    own = dig(deployment, "metadata")
    metadata = {key: own[key] for key in ("name", "namespace") if own.get(key)} | {"labels": dict(MANAGED_BY)}
    if own.get("uid"):
        metadata["ownerReferences"] = [reference(deployment)]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
