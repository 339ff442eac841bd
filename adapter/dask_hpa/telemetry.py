"""The `dask_hpa_*` series. Those of groups are read from the store, so they vanish with their group."""

from collections.abc import Callable, Iterator
from importlib.metadata import version

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dask_hpa import clock
from dask_hpa.model.decision import Decision
from dask_hpa.store import Store

GROUP_LABELS = ("namespace", "scheduler", "group")
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)

_Read = Callable[[Decision, float], float | None]


def _known(read: Callable[[Decision], float | None]) -> _Read:
    """Without a reading the series is absent, since a zero would be a lie."""
    return lambda d, now: None if d.wanted is None or now > d.expires else read(d)


def _judged(read: Callable[[Decision], float | None]) -> _Read:
    """Pods may be judged where the work can't be sized."""
    return lambda d, now: None if (d.wanted is None and not d.pods) or now > d.expires else read(d)


GROUP_GAUGES: dict[str, tuple[str, _Read]] = {
    "wanted_pods": ("Pods that the work needs now.", _known(lambda d: d.wanted)),
    "served_pods": (
        "The value given to the HPA: the wanted pods after holds.",
        lambda d, now: d.served if now <= d.expires else None,
    ),
    "requested_pods": ("The Deployment's replicas.", lambda d, now: d.counts.requested),
    "ready_pods": ("Pods that are Ready.", lambda d, now: d.counts.ready),
    "joined_pods": ("Pods with a worker that the scheduler lists.", _judged(lambda d: d.counts.joined)),
    "busy_pods": ("Pods that run a task or host an actor or a shuffle.", _judged(lambda d: d.counts.busy)),
    "draining_pods": ("Pods that are being deleted.", lambda d, now: d.counts.draining),
    "min_pods": ("The least size allowed.", lambda d, now: d.minimum),
    "max_pods": ("The HPA's maximum.", lambda d, now: d.maximum),
    "demand_slots": (
        "Task slots charged to the group.",
        _known(lambda d: sum(share.slots_here for share in d.shares)),
    ),
    "runnable_tasks": (
        "Running and unstarted tasks that the group could run; groups of a scheduler may overlap.",
        _known(lambda d: sum(share.running + share.unstarted for share in d.shares)),
    ),
    "data_bytes": ("Results charged to the group.", _known(lambda d: d.data_bytes)),
    "startup_seconds": ("Measured time from a pod's creation to its joining.", lambda d, now: d.startup),
    "reading_age_seconds": (
        "Time since the scheduler was last read.",
        lambda d, now: None if d.read_at is None else max(0.0, now - d.read_at),
    ),
}

GROUP_COUNTERS = {
    "busy_pod_seconds": "Time that pods spent busy.",
    "idle_pod_seconds": "Time that pods spent starting, idle or draining.",
    "pod_writes": "Patches of pod annotations.",
    "wakes": "Times that the group was taken from zero.",
    "sleeps": "Times that the group was taken to zero.",
    "reaped_pods": "Dropped pods that were deleted.",
    "scrape_failures": "Failed readings of the group's scheduler.",
}


class _Groups(Collector):
    def __init__(self, store: Store) -> None:
        self.store = store
        self.totals: dict[str, dict[str, float]] = {}

    def collect(self) -> Iterator[Metric]:
        now = clock.now()
        groups = [(d, (d.namespace, d.scheduler, d.name)) for d in self.store.decisions()]
        for name, (text, read) in GROUP_GAUGES.items():
            gauge = GaugeMetricFamily(f"dask_hpa_{name}", text, labels=GROUP_LABELS)
            for decision, labels in groups:
                if (value := read(decision, now)) is not None:
                    gauge.add_metric(labels, value)
            yield gauge
        for name, text in GROUP_COUNTERS.items():
            counter = CounterMetricFamily(f"dask_hpa_{name}", text, labels=GROUP_LABELS)
            for decision, labels in groups:
                counter.add_metric(labels, self.totals.get(decision.uid, {}).get(name, 0))
            yield counter
        reasons = GaugeMetricFamily(
            "dask_hpa_reason",
            "1 for each reason that now bears on the group's size.",
            labels=(*GROUP_LABELS, "reason", "fault"),
        )
        for decision, labels in groups:
            for cause in dict.fromkeys(reason.cause for reason in decision.reasons):
                reasons.add_metric((*labels, cause.value, str(cause.is_fault).lower()), 1)
        yield reasons


class Telemetry:
    def __init__(self, store: Store) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self._registry = CollectorRegistry()
        self._groups = _Groups(store)
        registry.register(self._groups)
        ProcessCollector(registry=registry)

        def histogram(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(f"dask_hpa_{name}", text, labels, buckets=BUCKETS, registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"dask_hpa_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"dask_hpa_{name}", text, labels, registry=registry)

        self._scrape_time = histogram("scrape_duration_seconds", "Time to read a scheduler.")
        self._scrape_errors = counter("scrape_errors", "Failed readings of schedulers.", "kind")
        self._request_time = histogram("api_request_duration_seconds", "Time to answer a request.", "api")
        self._requests = counter("api_requests", "Requests answered.", "api", "code")
        self._kube_time = histogram("kube_request_duration_seconds", "Time for Kubernetes to answer.")
        self._kube_calls = counter(
            "kube_requests", "Calls to Kubernetes; code 0 is no answer.", "method", "code"
        )
        self.leader = gauge("leader", "1 on the replica that writes.")
        self.tasks = gauge("asyncio_tasks", "Tasks on the event loop.")
        gauge("build_info", "The running version.", "version").labels(version("dask-hpa")).set(1)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def request(self, api: str, code: int, seconds: float) -> None:
        self._request_time.labels(api).observe(seconds)
        self._requests.labels(api, code).inc()

    def kube_call(self, method: str, code: int, seconds: float) -> None:
        self._kube_time.observe(seconds)
        self._kube_calls.labels(method, code).inc()

    def scraped(self, seconds: float) -> None:
        self._scrape_time.observe(seconds)

    def scrape_failed(self, kind: str) -> None:
        self._scrape_errors.labels(kind).inc()

    def add(self, group_uid: str, counter: str, amount: float = 1) -> None:
        self._groups.totals.setdefault(group_uid, dict.fromkeys(GROUP_COUNTERS, 0.0))[counter] += amount

    def forget(self, group_uid: str) -> None:
        self._groups.totals.pop(group_uid, None)
