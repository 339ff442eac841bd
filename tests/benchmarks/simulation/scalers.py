"""The real policy under a model of the HPA, the operator's rule, and a fixed cluster."""

import math
import statistics
from collections import defaultdict, deque
from dataclasses import dataclass
from functools import partial

from dask_hpa import names
from dask_hpa.attach.pace import DEFAULT_PREFERENCE, SHORT_WINDOW
from dask_hpa.model.cluster import Group, Hpa, PodShape, Settings
from dask_hpa.policy import History, Rules, Snapshot, plan
from dask_hpa.policy.forecast.arrivals import Arrivals
from tests.benchmarks.simulation.cluster import Cluster
from tests.benchmarks.simulation.readings import pod_of, reading_of

HPA_PERIOD, HPA_TOLERANCE = 15, 0.1
OPERATOR_PERIOD, OPERATOR_COOLDOWN = 5, 15
ASLEEP = 240 * HPA_PERIOD
READING_PERIOD = 5  # The adapter reads every second. Fewer readings save time, and only slow it.


@dataclass
class Outcome:
    job_s: float  # The mean.
    pod_s: float
    pods_started: int
    reruns: int
    ended: float


class DaskHpa:
    def __init__(self, window, prefer=None, every=READING_PERIOD):
        self.window, self.prefer, self.every = window, prefer, every
        self.history, self.recommendations, self.decisions = History(), defaultdict(deque), []

    def period(self, cluster):
        """Where nothing has happened of late, the HPA's own passes are enough."""
        if cluster.now - cluster.submitted < 1:
            return 1
        if cluster.now - cluster.changed < 2 * HPA_PERIOD:
            return self.every
        return (
            HPA_PERIOD
            if cluster.open_jobs or any(cluster.pods.values()) or self._may_wake(cluster)
            else ASLEEP
        )

    def _may_wake(self, cluster):
        bands = (b for memory in self.history.groups.values() for b in memory.get(Arrivals, Arrivals()).bands)
        return any(cluster.now <= max(band.until, *band.expected or (0,)) for band in bands)

    def tick(self, cluster, second):
        groups = tuple(self._group(cluster, group) for group in cluster.groups)
        snapshot = Snapshot(groups, reading_of(cluster), cluster.now, "", 0.0)
        self.decisions, self.history = plan(snapshot, self.history, Rules(), cluster.now)
        for group, seen, decision in zip(cluster.groups, groups, self.decisions, strict=True):
            for patch in decision.actions.patches:
                (pod,) = (pod for pod in cluster.pods[group.name] if pod.name == patch.name)
                pod.cost = int(patch.annotations[names.DELETION_COST])
            size, served = seen.replicas, decision.status.served
            if decision.actions.cross_zero_to is not None:
                size = decision.actions.cross_zero_to
            elif decision.actions.resize:
                size = decision.actions.resize.replicas
            elif size and served is not None and second % HPA_PERIOD == 0:
                size = self._hpa_pass(group, size, served, second)
            order = lambda pod: (pod.joined is not None, pod.cost or 0, -pod.created)  # noqa: E731
            cluster.resize(group, size, order, drain=True)

    def _hpa_pass(self, group, size, served, second):
        recent = self.recommendations[group.name]
        recent.append((second, size if abs(served / size - 1) <= HPA_TOLERANCE else served))
        while recent[0][0] <= second - max(1, self.window):
            recent.popleft()
        size = max(recent[-1][1], min(size, max(value for _, value in recent)))
        return min(max(size, group.low, 1), group.high)

    def _group(self, cluster, group):
        return Group(
            *("simulated", group.name, group.name, "scheduler", len(cluster.active(group))),
            PodShape(1, 1, 2**32, group.resources, "GPU" in group.resources),
            settings=Settings(scale_to_zero=not group.low, prefer=self.prefer),
            pods=tuple(map(pod_of, cluster.pods[group.name])),
            hpas=(Hpa(group.name, max(group.low, 1), group.high, self.window),),
        )


class Operator:
    """dask-kubernetes 2026.3.0 on Dask's `adaptive_target`. It scales one group, idle workers first."""

    def __init__(self):
        self.cooldown_ends = -1

    def period(self, _cluster):
        return OPERATOR_PERIOD

    def tick(self, cluster, second):
        group = cluster.groups[0]
        size = len(cluster.pods[group.name])
        if second % OPERATOR_PERIOD or second <= self.cooldown_ends or not (size or cluster.open_jobs):
            return
        target = min(max(self._adaptive_target(cluster), group.low), group.high)
        target = max(target, size - max(1, size // 4))
        if target != size:
            self.cooldown_ends = second + OPERATOR_COOLDOWN
            cluster.resize(group, target, lambda pod: (pod.joined is None, bool(pod.work)), drain=False)

    @staticmethod
    def _adaptive_target(cluster):
        ages, tasks = defaultdict(list), defaultdict(int)
        for pod in cluster.all_pods():
            if pod.work:
                ages[pod.task.name].append(cluster.now - pod.work[2])
                tasks[pod.task.name] += 1
        busy, seconds = sum(tasks.values()), 0.0
        for (name, _), queued in cluster.queued.items():
            tasks[name] += queued
        for name, number in tasks.items():
            oldest, length = max(ages[name], default=0), cluster.lengths.get(name)
            seconds += number * (
                length.average if length and oldest <= 2 * length.average else 2 * oldest or 0.5
            )
        target = min(sum(tasks.values()), math.ceil(seconds / 5))
        if target >= sum(pod.joined is not None for pod in cluster.all_pods()):
            return target
        return max(busy, bool(cluster.open_jobs or cluster.holding))


class Fixed:
    """The maximum, always on."""

    def period(self, _cluster):
        return 1500

    def tick(self, cluster, _second):
        if not cluster.now:
            for group in cluster.groups:
                cluster.resize(group, group.high, id, drain=True)
            for pod in cluster.all_pods():
                pod.joined = 0.0


SCALERS = {
    "operator": Operator,
    "fixed": Fixed,
    "window-300": partial(DaskHpa, 300),
    "default": partial(DaskHpa, SHORT_WINDOW, DEFAULT_PREFERENCE),
    "speed": partial(DaskHpa, SHORT_WINDOW, "speed"),
    "cost": partial(DaskHpa, SHORT_WINDOW, "cost"),
}


def simulate(scaler, workload, tail, phase=0, process_start=0):
    """Until `tail` seconds after the last job has ended. `phase` shifts the scaler's timers."""
    cluster, second = Cluster(workload, process_start), 0
    while cluster.ended is None or second < cluster.ended + tail:
        scaler.tick(cluster, second + phase)
        period, submitted = scaler.period(cluster), cluster.submitted
        due = second + period - (second + phase) % period
        # A job's start or end is seen within a second.
        while second < due and cluster.submitted == submitted:
            second = (
                due
                if cluster.next_event is None
                else min(due, max(second + 1, math.ceil(cluster.next_event)))
            )
            cluster.advance(second if cluster.ended is None else min(second, cluster.ended + tail))
    mean = statistics.mean(run.ended - run.arrival for run in cluster.runs)
    return Outcome(mean, cluster.pod_seconds, cluster.pods_started, cluster.reruns, cluster.ended)
