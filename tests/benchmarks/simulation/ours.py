"""The real policy, between models of the probe, the HPA and the ReplicaSet."""

from collections import defaultdict, deque

from dask_hpa import names
from dask_hpa.model.cluster import Group, Hpa, PodShape, Settings
from dask_hpa.policy import History, Rules, Snapshot, plan
from dask_hpa.policy.forecast.arrivals import Arrivals
from dask_hpa.server.store import Store
from tests.benchmarks.simulation.probe import Probe
from tests.benchmarks.simulation.readings import pod_of, reading_of

HPA_PERIOD, HPA_TOLERANCE = 15, 0.1
ASLEEP = 240 * HPA_PERIOD
# The adapter reads every second, and so does this around a job's start or end and during a shrink.
READING_PERIOD = 5
# From a deleted pod's last task to its end, when several go at once. Each drain hook starts a Python.
DRAINED_STOP = 3


class DaskHpa:
    process_stop = DRAINED_STOP

    def __init__(self, window, prefer=None, every=READING_PERIOD):
        self.window, self.prefer, self.every = window, prefer, every
        self.history, self.recommendations, self.decisions = History(), defaultdict(deque), []
        self.probe, self.store, self.turn = Probe(), Store(), 0

    def period(self, cluster):
        """Where nothing has happened of late, the HPA's own passes are enough."""
        if cluster.now - cluster.submitted < 1 or self._is_shrinking(cluster):
            return 1
        if cluster.now - cluster.changed < 2 * HPA_PERIOD or not cluster.open_jobs:
            return self.every if any(cluster.pods.values()) or self._may_wake(cluster) else ASLEEP
        return HPA_PERIOD

    def _is_shrinking(self, cluster):
        for status in (decision.status for decision in self.decisions):
            size = status.counts.requested
            if status.wanted < min(status.served, size) or status.wanted == status.minimum < size == 1:
                return status.window_ends is None or status.window_ends < cluster.now + 2 * HPA_PERIOD
        return any(pod.aside and not pod.leaving for pod in cluster.all_pods())

    def _may_wake(self, cluster):
        bands = (b for memory in self.history.groups.values() for b in memory.get(Arrivals, Arrivals()).bands)
        return cluster.open_jobs or any(cluster.now <= max(b.until, *b.expected or (0,)) for b in bands)

    def tick(self, cluster, second):
        self.turn += 1
        groups = tuple(self._group(cluster, group) for group in cluster.groups)
        reading = reading_of(cluster, self.probe.shrinks(cluster), self.turn)
        told = {group.uid: self.store.told(group.uid) for group in groups}
        snapshot = Snapshot(groups, reading, cluster.now, unbroken_since=0.0, told=told)
        self.decisions, self.history = plan(snapshot, self.history, Rules(), cluster.now)
        if self.history.advice:
            self.probe.follow(self.history.advice, cluster)
        for group, seen, decision in zip(cluster.groups, groups, self.decisions, strict=True):
            self._mark(cluster.pods[group.name], decision.actions.patches)
            size = seen.replicas
            if decision.actions.cross_zero_to is not None:
                size = decision.actions.cross_zero_to
            elif decision.actions.resize:
                size = decision.actions.resize.replicas
            elif size and decision.status.served is not None and second % HPA_PERIOD == 0:
                size = self._hpa_pass(group, size, self.store.hand_out(decision.status, cluster.now), second)
            cluster.resize(group, size, replica_sets_order(cluster.nodes[group.name]), drain=True)

    @staticmethod
    def _mark(pods, patches):
        notes = {patch.name: patch.annotations for patch in patches}
        for pod in pods:
            if names.DELETION_COST in notes.get(pod.name, ()):
                cost = notes[pod.name][names.DELETION_COST]
                pod.cost = cost and int(cost)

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
            pods=tuple(pod_of(pod, cluster.now) for pod in cluster.pods[group.name]),
            hpas=(Hpa(group.name, max(group.low, 1), group.high, self.window),),
            sees_nodes=False,  # The model of the node autoscaler evicts no pod, so none needs protection.
        )


def replica_sets_order(nodes):
    return lambda pod: (pod.joined is not None, pod.cost or 0, -nodes.pods[pod.node], -pod.created)
