"""The operator's rule, a fixed cluster and ours, and the loop that runs one of them."""

import math
import statistics
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from dask_hpa.attach.pace import DEFAULT_PREFERENCE, SHORT_WINDOW
from tests.benchmarks.simulation.cluster import Cluster
from tests.benchmarks.simulation.ours import DaskHpa

OPERATOR_PERIOD, OPERATOR_COOLDOWN = 5, 15


@dataclass
class Outcome:
    job_s: float  # The mean.
    pod_s: float
    node_s: float
    spread: float  # The nodes that had a pod, against those that so many pods need.
    pods_started: int
    reruns: int
    ended: float


class Operator:
    """dask-kubernetes 2026.3.0 on Dask's `adaptive_target`. It scales one group, idle workers first."""

    process_stop = 2  # It deletes a Deployment, whose pod is then told to end.

    def __init__(self):
        self.cooldown_ends = -1

    def period(self, _cluster):
        return OPERATOR_PERIOD

    def tick(self, cluster, second):
        group = cluster.groups[0]
        size = len(cluster.active(group))
        if second % OPERATOR_PERIOD or second < self.cooldown_ends or not (size or cluster.open_jobs):
            return
        target = min(max(self._adaptive_target(cluster), group.low), group.high)
        target = max(target, size - max(1, size // 4))
        if target != size:
            self.cooldown_ends = second + OPERATOR_COOLDOWN
            # It asks the scheduler which workers to remove, so a pod that is still starting always stays.
            starting = sum(pod.joined is None for pod in cluster.active(group))
            cluster.resize(group, max(target, starting), self._order, drain=False)

    @staticmethod
    def _order(pod):
        """That of Dask's `workers_to_close`. Its ties go by address, which is as good as chance."""
        return pod.joined is None, bool(pod.work), pod.results.total(), zlib.crc32(pod.name.encode())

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

    process_stop = 0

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
    cluster, second = Cluster(workload, process_start, scaler.process_stop), 0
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
    cluster.bill()
    nodes = cluster.nodes.values()
    spread = sum(each.in_use for each in nodes) / (sum(each.needed for each in nodes) or 1)
    bills = cluster.pod_seconds, sum(each.billed for each in nodes)
    return Outcome(mean, *bills, spread, cluster.pods_started, cluster.reruns, cluster.ended)
