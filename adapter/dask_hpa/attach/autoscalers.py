"""The HPA for a group, or the objects that have KEDA make one."""

import copy
from typing import Literal

from dask_hpa import names
from dask_hpa.attach.objects import MANAGED_BY, Refusal, name_of, section
from dask_hpa.attach.views import DEFAULT_WINDOW, KEDA_ROUTE, Autoscaler
from dask_hpa.workload.fields import Json, dig

KEDA_API = "keda.sh/v1alpha1"
_KEDAS_HPA = ("advanced", "horizontalPodAutoscalerConfig")
_ANY_GROWTH = 100_000  # Kubernetes has no way to say "no limit".


def horizontal_autoscaler(
    deployment: Json,
    minimum: int,
    maximum: int,
    *,
    window: int = DEFAULT_WINDOW,
    via: Literal["custom", "external"] = "custom",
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


def keda_url(adapter: str, namespace: str, group: str) -> str:
    """`adapter` is its Service, as NAMESPACE/NAME."""
    adapter_namespace, _, service = adapter.partition("/")
    return f"https://{service}.{adapter_namespace}.svc:8443{KEDA_ROUTE}{namespace}/groups/{group}"


def scaled_object(deployment: Json, minimum: int, maximum: int, *, window: int, url: str) -> Json:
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


def trigger_authentication(deployment: Json, secret: str) -> Json:
    spec = {"secretTargetRef": [{"parameter": "token", "name": secret, "key": "token"}]}
    return _beside(deployment, KEDA_API, "TriggerAuthentication", spec)


def spec_keeping(current: Json, wanted: Json, *, mend: bool) -> Json:
    """The limits, the window and the metric of `wanted`, and all else that the user gave `current`.

    The two may be of different kinds. With `mend`, a tolerance that is missing is added.
    """
    spec = copy.deepcopy(dig(wanted, "spec"))
    ours = _behavior_in(spec)
    window, same_kind = Autoscaler.of(wanted).window, current["kind"] == wanted["kind"]
    new_window = window != Autoscaler.of(current).window
    if same_kind:
        own = copy.deepcopy(dig(current, "spec"))
        asked = {"minReplicas", "maxReplicas", "metrics", "minReplicaCount", "maxReplicaCount"}
        asked |= {"cooldownPeriod"} if new_window else set()
        spec |= own | {key: spec[key] for key in asked & spec.keys()}
        for trigger, fresh in zip(spec.get("triggers", ()), wanted["spec"].get("triggers", ()), strict=False):
            section(trigger, "metadata")["url"] = fresh["metadata"]["url"]

    behavior = copy.deepcopy(_behavior_in(dig(current, "spec"))) or ours
    if new_window:
        section(behavior, "scaleDown")["stabilizationWindowSeconds"] = window
    for direction, rules in ours.items():
        if "tolerance" in rules and (mend or not same_kind):
            section(behavior, direction).setdefault("tolerance", rules["tolerance"])
        elif not same_kind:  # Older releases of KEDA don't have the field.
            dig(behavior, direction).pop("tolerance", None)
    section(spec, *(_KEDAS_HPA if wanted["kind"] == "ScaledObject" else ()))["behavior"] = behavior
    return spec


def _behavior_in(spec: Json) -> Json:
    return dig(spec, "behavior") or dig(spec, *_KEDAS_HPA, "behavior")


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
        owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": own["name"], "uid": own["uid"]}
        metadata["ownerReferences"] = [owner]
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
