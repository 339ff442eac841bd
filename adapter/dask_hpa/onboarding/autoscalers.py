"""The HPA for a group, or the objects that have KEDA make one."""

from typing import Literal

from dask_hpa import names
from dask_hpa.onboarding.objects import MANAGED_BY, Refusal, name_of
from dask_hpa.workload.fields import Json, dig, items

Via = Literal["custom", "external", "keda"]

DEFAULT_WINDOW = 300
KEDA_API = "keda.sh/v1alpha1"
KEDA_ROUTE = "/keda/v1/namespaces/"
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
    return f"http://{service}.{adapter_namespace}.svc:8080{KEDA_ROUTE}{namespace}/groups/{group}"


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


def metric_sources(hpa: Json) -> list[Json]:
    """The body of each of its metrics, whatever the type."""
    return [
        next((body for body in metric.values() if isinstance(body, dict)), {})
        for metric in items(dig(hpa, "spec").get("metrics"))
    ]


def route_of(autoscaler: Json) -> Via | None:
    """How an HPA or a ScaledObject reads our metric. None when it follows anything else, even in part."""
    if autoscaler.get("kind") == "ScaledObject":
        urls = [str(dig(t, "metadata").get("url")) for t in items(dig(autoscaler, "spec").get("triggers"))]
        return "keda" if urls and all(KEDA_ROUTE in url for url in urls) else None
    sources = metric_sources(autoscaler)
    if len(sources) != 1 or dig(sources[0], "metric").get("name") != names.METRIC:
        return None
    return "custom" if "describedObject" in sources[0] else "external"


def limits_of(autoscaler: Json) -> tuple[int, int, int]:
    """Its minimum, maximum and scale-down window."""
    spec = dig(autoscaler, "spec")
    if autoscaler.get("kind") == "ScaledObject":
        low, high = spec.get("minReplicaCount", 0), spec.get("maxReplicaCount", 100)
        spec = dig(spec, "advanced", "horizontalPodAutoscalerConfig")
    else:
        low, high = spec.get("minReplicas", 1), spec.get("maxReplicas", 1)
    return low, high, dig(spec, "behavior", "scaleDown").get("stabilizationWindowSeconds", DEFAULT_WINDOW)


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
