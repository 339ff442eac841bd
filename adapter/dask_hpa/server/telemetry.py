"""The `dask_hpa_*` series. Those of groups are read from the store, so they vanish with their group."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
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
from dask_hpa.model.status import Status, Use
from dask_hpa.server.store import Store

GROUPS_PER_PIECE = 100
RELAY_LAG = 60.0  # Seconds for a scrape, prometheus-adapter and the HPA's pass.
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_USES = {use: f',use="{use}"' for use in Use}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Totals = Mapping[str, float]  # One group's counters, by name or by `Use`.
# A family's value for one group, or its values by their further labels. None leaves the series out.
_Read = Callable[[Status, float, Totals], float | dict[str, float] | None]


def _always(read: Callable[[Status], float | dict[str, float] | None]) -> _Read:
    return lambda d, now, totals: read(d)


def _known(read: Callable[[Status], float | dict[str, float] | None]) -> _Read:
    """Without a reading the series is absent, since a zero would be a lie."""
    return lambda d, now, totals: read(d) if d.is_current(now) else None


def _judged(read: Callable[[Status], float | None]) -> _Read:
    return lambda d, now, totals: read(d) if d.is_judged(now) else None


def _counted(name: str) -> _Read:
    return lambda d, now, totals: totals.get(name, 0)


def _reasons(status: Status) -> dict[str, float]:
    return {f',fault="{str(r.cause.is_fault).lower()}",reason="{r.cause}"': 1 for r in status.reasons}


# Those that end in _total are counters, and the others gauges.
FAMILIES: dict[str, tuple[str, _Read]] = {
    "wanted_pods": ("Pods that the work needs now.", _known(lambda d: d.wanted)),
    "served_pods": (
        "The value given to the HPA: the wanted pods after holds.",
        lambda d, now, totals: d.served if now <= d.expires else None,
    ),
    "requested_pods": ("The Deployment's replicas.", _always(lambda d: d.counts.requested)),
    "ready_pods": ("Pods that are Ready.", _always(lambda d: d.counts.ready)),
    "joined_pods": ("Pods with a worker that the scheduler lists.", _judged(lambda d: d.counts.joined)),
    "busy_pods": ("Pods that run a task or host an actor or a shuffle.", _judged(lambda d: d.counts.busy)),
    "draining_pods": ("Pods that are being deleted.", _always(lambda d: d.counts.draining)),
    "min_pods": ("The least size allowed.", _always(lambda d: d.minimum)),
    "max_pods": ("The HPA's maximum.", _always(lambda d: d.maximum)),
    "demand_slots": (
        "Task slots charged to the group.",
        _known(lambda d: sum(s.slots_here for s in d.shares)),
    ),
    "runnable_tasks": (
        "Running and unstarted tasks that the group could run; groups of a scheduler may overlap.",
        _known(lambda d: sum(share.running + share.unstarted for share in d.shares)),
    ),
    "data_bytes": ("Results charged to the group.", _known(lambda d: d.data_bytes)),
    "startup_seconds": ("Measured time from a pod's creation to its joining.", _always(lambda d: d.startup)),
    "reading_age_seconds": (
        "Time since the scheduler was last read.",
        lambda d, now, totals: None if d.read_at is None else max(0.0, now - d.read_at),
    ),
    "floor_pods": (
        "Each floor that is above zero. The wanted pods are the largest.",
        _known(lambda d: {f',floor="{floor.name}"': floor.pods for floor in d.floors if floor.pods}),
    ),
    "reason": ("1 for each reason that now bears on the group's size.", _always(_reasons)),
    "busy_pod_seconds_total": ("Time that pods spent busy.", _counted("busy_pod_seconds")),
    "idle_pod_seconds_total": (
        "Time that pods spent starting, idle or draining.",
        _counted("idle_pod_seconds"),
    ),
    "pod_writes_total": ("Patches of pod annotations.", _counted("pod_writes")),
    "wakes_total": ("Times that the group was taken from zero.", _counted("wakes")),
    "sleeps_total": ("Times that the group was taken to zero.", _counted("sleeps")),
    "reaped_pods_total": ("Dropped pods that were deleted.", _counted("reaped_pods")),
    "scrape_failures_total": ("Failed readings of the group's scheduler.", _counted("scrape_failures")),
    "pod_seconds_total": (
        "Time that pods spent on a node, by its use.",
        lambda d, now, totals: {labels: totals.get(use, 0) for use, labels in _USES.items()},
    ),
    "interrupted_tasks_total": (
        "Tasks that were running on a worker when it left.",
        _always(lambda d: d.losses.tasks if d.losses else None),
    ),
    "lost_results_total": (
        "Results whose only copy left with a worker.",
        _always(lambda d: d.losses.results if d.losses else None),
    ),
}


def _labels(status: Status) -> str:
    values = (status.name, status.namespace, status.scheduler)
    return 'group="{}",namespace="{}",scheduler="{}"'.format(*(v.translate(_ESCAPES) for v in values))


def _samples(name: str, read: _Read, groups: list[tuple[Status, str, Totals]], now: float) -> bytes:
    lines = []
    for status, labels, totals in groups:
        if isinstance(found := read(status, now, totals), dict):
            lines += [f"dask_hpa_{name}{{{labels}{more}}} {float(n)}\n" for more, n in found.items()]
        elif found is not None:
            lines.append(f"dask_hpa_{name}{{{labels}}} {float(found)}\n")
    return "".join(lines).encode()


class Telemetry:
    def __init__(self, store: Store) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        registry = self._registry = CollectorRegistry()
        self._store, self._totals = store, defaultdict[str, dict[str, float]](dict)
        ProcessCollector(registry=registry)

        def histogram(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(f"dask_hpa_{name}", text, labels, buckets=BUCKETS, registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"dask_hpa_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"dask_hpa_{name}", text, labels, registry=registry)

        self.scrape_time = histogram("scrape_duration_seconds", "Time to read a scheduler.")
        self.scrape_errors = counter("scrape_errors", "Failed readings of schedulers.", "kind")
        request_time = histogram("api_request_duration_seconds", "Time to answer a request.", "api")
        requests = counter("api_requests", "Requests answered.", "api", "code")
        self._request_time, self._requests = cache(request_time.labels), cache(requests.labels)
        self._kube_time = histogram("kube_request_duration_seconds", "Time for Kubernetes to answer.")
        self._kube_calls = counter(
            "kube_requests", "Calls to Kubernetes; code 0 is no answer.", "method", "code"
        )
        self.leader = gauge("leader", "1 on the replica that writes.")
        self.tasks = gauge("asyncio_tasks", "Tasks on the event loop.")
        gauge("build_info", "The running version.", "version").labels(version("dask-hpa")).set(1)

    def pieces(self, for_hpas: bool = False) -> Iterator[bytes]:
        """The exposition, in parts that each take about a millisecond to make.

        The groups' text is written here: the library would hold the loop for a third of a second.
        """
        now, statuses = clock.now(), list(self._store.statuses())
        totals = dict(self._totals)  # A group that goes meanwhile must not show its counters at zero.
        slices: list[list[tuple[Status, str, Totals]]] = []
        for first in range(0, len(statuses), GROUPS_PER_PIECE):
            groups = statuses[first : first + GROUPS_PER_PIECE]
            slices.append([(d, _labels(d), totals.get(d.uid, {})) for d in groups])
            yield b""
        for name, (text, read) in FAMILIES.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            yield f"# HELP dask_hpa_{name} {text}\n# TYPE dask_hpa_{name} {kind}\n".encode()
            if for_hpas and name == "served_pods":
                read = self._hand_out
            yield from (_samples(name, read, part, now) for part in slices)
        yield generate_latest(self._registry)

    def _hand_out(self, listed: Status, *_: object) -> float | None:
        """An HPA will act on this number. The group may have been planned again since it was listed."""
        status, now = self._store.get(listed.namespace, listed.name), clock.now()
        if status is None or status.served is None or now > status.expires:
            return None
        asked_directly = status.hpa.startswith("keda-hpa-")
        return status.served if asked_directly else self._store.hand_out(status, now, RELAY_LAG)

    def request(self, api: str, code: int, seconds: float) -> None:
        self._request_time(api).observe(seconds)
        self._requests(api, code).inc()

    def kube_call(self, method: str, code: int, seconds: float) -> None:
        self._kube_time.observe(seconds)
        self._kube_calls.labels(method, code).inc()

    def add(self, group_uid: str, counter: str, amount: float = 1) -> None:
        totals = self._totals[group_uid]
        totals[counter] = totals.get(counter, 0) + amount

    def forget(self, group_uid: str) -> None:
        self._totals.pop(group_uid, None)
