"""A typed view of an autoscaler. Objects that are edited stay dicts, so that no field is lost."""

from dataclasses import dataclass
from typing import Literal

from dask_hpa import names
from dask_hpa.attach.objects import LAST_APPLIED, annotations_of, name_of
from dask_hpa.workload.fields import Json, dig, items

Via = Literal["custom", "external", "keda"]

DEFAULT_WINDOW = 300
KEDA_ROUTE = "/keda/v1/namespaces/"
KEDAS_HPA = ("advanced", "horizontalPodAutoscalerConfig")


def behavior_in(spec: Json) -> Json:
    return dig(spec, "behavior") or dig(spec, *KEDAS_HPA, "behavior")


@dataclass(frozen=True)
class Metric:
    name: str | None
    of_object: bool  # It is read from the custom API.
    group: str | None  # The one that it measures.
    average: object  # Its target, if that is an AverageValue.

    @classmethod
    def of(cls, entry: Json) -> "Metric":
        body = next((body for body in entry.values() if isinstance(body, dict)), {})
        selected = dig(body, "metric", "selector", "matchLabels").get(names.GROUP_SELECTOR_KEY)
        group = dig(body, "describedObject").get("name", selected)
        average = dig(body, "target").get("averageValue")
        return cls(dig(body, "metric").get("name"), "describedObject" in body, group, average)


@dataclass(frozen=True)
class Autoscaler:
    """An HPA, or KEDA's ScaledObject."""

    kind: str
    name: str
    target: tuple[str, str]  # Its kind and name.
    minimum: int
    maximum: int
    window: int
    route: Via | None  # How it reads our metric. None if it follows anything else, even in part.
    metrics: tuple[Metric, ...]
    in_clear: bool  # KEDA would send its token unencrypted.
    has_behavior: bool
    has_tolerance: bool
    asked_for_tolerance: bool  # Its manifest has one, which the cluster may have dropped.

    @classmethod
    def of(cls, thing: Json) -> "Autoscaler":
        spec, metrics = dig(thing, "spec"), tuple(map(Metric.of, items(dig(thing, "spec").get("metrics"))))
        target, behavior = dig(spec, "scaleTargetRef"), behavior_in(spec)
        route: Via | None = None
        urls = [str(dig(trigger, "metadata").get("url")) for trigger in items(spec.get("triggers"))]
        if thing.get("kind") == "ScaledObject":
            low, high = spec.get("minReplicaCount", 0), spec.get("maxReplicaCount", 100)
            route = "keda" if urls and all(KEDA_ROUTE in url for url in urls) else None
        else:
            low, high = spec.get("minReplicas", 1), spec.get("maxReplicas", 1)
            if len(metrics) == 1 and metrics[0].name == names.METRIC:
                route = "custom" if metrics[0].of_object else "external"
        return cls(
            kind=str(thing.get("kind")),
            name=name_of(thing),
            target=(str(target.get("kind", "Deployment")), str(target.get("name"))),
            minimum=low,
            maximum=high,
            window=dig(behavior, "scaleDown").get("stabilizationWindowSeconds", DEFAULT_WINDOW),
            route=route,
            metrics=metrics,
            in_clear=route == "keda" and any(url.startswith("http://") for url in urls),
            has_behavior=bool(behavior),
            has_tolerance="tolerance" in dig(behavior, "scaleUp"),
            asked_for_tolerance='"tolerance"' in annotations_of(thing).get(LAST_APPLIED, ""),
        )
