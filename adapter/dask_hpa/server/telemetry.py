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

from dask_hpa import clock
from dask_hpa.model.status import Losses, Status, Use
from dask_hpa.server.store import Store

GROUPS_PER_PIECE = 200
RELAY_LAG = 60.0  # Seconds for a scrape, prometheus-adapter and the HPA's pass.
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)

_Read = Callable[[Status, float], float | None]


def _known(read: Callable[[Status], float | None]) -> _Read:
    """Without a reading the series is absent, since a zero would be a lie."""
    return lambda d, now: read(d) if d.is_current(now) else None


def _judged(read: Callable[[Status], float | None]) -> _Read:
    return lambda d, now: read(d) if d.is_judged(now) else None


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

# Absent for a group whose scheduler does not count them.
LOSS_COUNTERS: dict[str, tuple[str, Callable[[Losses], int]]] = {
    "interrupted_tasks_total": ("Tasks that were running on a worker when it left.", lambda lost: lost.tasks),
    "lost_results_total": ("Results whose only copy left with a worker.", lambda lost: lost.results),
}

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_NO_TOTALS = dict.fromkeys((*GROUP_COUNTERS, *Use), 0.0)


def _labels(status: Status) -> str:
    values = (status.name, status.namespace, status.scheduler)
    return 'group="{}",namespace="{}",scheduler="{}"'.format(*(v.translate(_ESCAPES) for v in values))


class _Groups:
    """Writes the text itself and in slices: the library would hold the loop for a third of a second."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.totals: dict[str, dict[str, float]] = {}

    def _hand_out(self, listed: Status, _: float) -> float | None:
        """An HPA will act on this number. The group may have been planned again since it was listed."""
        status, now = self.store.get(listed.namespace, listed.name), clock.now()
        if status is None or status.served is None or now > status.expires:
            return None
        asked_directly = status.hpa.startswith("keda-hpa-")
        return status.served if asked_directly else self.store.hand_out(status, now, RELAY_LAG)

    def pieces(self, for_hpas: bool) -> Iterator[str]:
        now, statuses = clock.now(), list(self.store.statuses())
        totals = dict(self.totals)  # A group that goes meanwhile must not show its counters at zero.
        slices: list[list[tuple[Status, str]]] = []
        for first in range(0, len(statuses), GROUPS_PER_PIECE):
            slices.append([(d, _labels(d)) for d in statuses[first : first + GROUPS_PER_PIECE]])
            yield ""
        for name, (text, read) in GROUP_GAUGES.items():
            yield _heading(name, "gauge", text)
            if for_hpas and name == "served_pods":
                read = self._hand_out
            for groups in slices:
                yield "".join(
                    f"dask_hpa_{name}{{{labels}}} {float(value)}\n"
                    for status, labels in groups
                    if (value := read(status, now)) is not None
                )
        for name, text in GROUP_COUNTERS.items():
            yield _heading(f"{name}_total", "counter", text)
            for groups in slices:
                yield "".join(
                    f"dask_hpa_{name}_total{{{labels}}} {totals.get(status.uid, _NO_TOTALS)[name]}\n"
                    for status, labels in groups
                )
        yield _heading("pod_seconds_total", "counter", "Time that pods spent on a node, by its use.")
        for use in Use:
            for groups in slices:
                yield "".join(
                    f'dask_hpa_pod_seconds_total{{{labels},use="{use}"}} '
                    f"{totals.get(status.uid, _NO_TOTALS)[use]}\n"
                    for status, labels in groups
                )
        for name, (text, count) in LOSS_COUNTERS.items():
            yield _heading(name, "counter", text)
            for groups in slices:
                yield "".join(
                    f"dask_hpa_{name}{{{labels}}} {float(count(status.losses))}\n"
                    for status, labels in groups
                    if status.losses
                )
        yield _heading(
            "floor_pods", "gauge", "Each floor that is above zero. The wanted pods are the largest."
        )
        for groups in slices:
            yield "".join(
                f'dask_hpa_floor_pods{{floor="{floor.name}",{labels}}} {float(floor.pods)}\n'
                for status, labels in groups
                for floor in status.floors
                if floor.pods and status.is_current(now)
            )
        yield _heading("reason", "gauge", "1 for each reason that now bears on the group's size.")
        for groups in slices:
            yield "".join(
                f'dask_hpa_reason{{fault="{str(cause.is_fault).lower()}",{labels},reason="{cause}"}} 1.0\n'
                for status, labels in groups
                for cause in dict.fromkeys(reason.cause for reason in status.reasons)
            )


def _heading(name: str, kind: str, text: str) -> str:
    return f"# HELP dask_hpa_{name} {text}\n# TYPE dask_hpa_{name} {kind}\n"


class Telemetry:
    def __init__(self, store: Store) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self._registry = CollectorRegistry()
        self._groups = _Groups(store)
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
        return b"".join(self.pieces())

    def pieces(self, for_hpas: bool = False) -> Iterator[bytes]:
        """The exposition, in parts that each take under a millisecond to make."""
        yield from (piece.encode() for piece in self._groups.pieces(for_hpas))
        yield generate_latest(self._registry)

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
        totals = self._groups.totals
        (totals.get(group_uid) or totals.setdefault(group_uid, _NO_TOTALS.copy()))[counter] += amount

    def forget(self, group_uid: str) -> None:
        self._groups.totals.pop(group_uid, None)
