"""Groups of one-slot pods under one scheduler, in simulated time. Earlier jobs' tasks run first."""

import heapq
import itertools
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from dask_hpa.inpod.probe.ledger import MEAN_OVER
from tests.benchmarks.simulation.nodes import Nodes
from tests.benchmarks.work import Group, Job

COPY_RATE = 100  # Megabytes a second, which is what Dask assumes between workers.


@dataclass(eq=False)
class Run:
    """A job that has arrived."""

    job: Job
    place: int
    arrival: float
    left: int
    unmet: list  # For each task, the inputs that it still waits for.
    users: dict = field(default_factory=lambda: defaultdict(list))
    ended: float | None = None


@dataclass(eq=False)
class Pod:
    name: str
    group: Group
    created: float
    node: str
    joined: float | None = None  # None again once its worker has left.
    leaving: bool = False  # It has been deleted.
    aside: bool = False
    copy: object = None  # Stands for the copy of its results that is under way.
    work: tuple | None = None  # Its task's run and place, and when it began.
    results: Counter = field(default_factory=Counter)  # Megabytes, by the place of their job.
    cost: int | None = None

    @property
    def task(self):
        return self.work and self.work[0].job.tasks[self.work[1]]

    @property
    def serves(self):
        return self.joined is not None and not self.leaving and not self.aside


@dataclass
class Length:
    average: float  # Dask's: the latest task has half the weight.
    mean: float = 0.0
    tasks: int = 0


class Cluster:
    def __init__(self, workload, process_start=0, process_stop=0):
        self.groups, self.jobs = workload.groups, workload.jobs
        self.process_start, self.process_stop = process_start, process_stop
        self.now, self.pod_seconds, self.pods_started, self.reruns, self.finished = 0.0, 0.0, 0, 0, 0
        self.runs, self.open_jobs, self.ended = [], 0, None
        self.holding = set()  # The places of ended jobs whose results are kept.
        self.changed = self.submitted = 0.0  # The last event, and the last start or end of a job.
        self.lengths = {}  # By name.
        self.queued, self.waiting = Counter(), Counter()  # By name and resource.
        self.inputs = defaultdict(dict)  # The names that waiting tasks depend on.
        self._queues, self._events, self._serial = defaultdict(list), [], itertools.count()
        self._billed = 0.0
        self.pods = {group.name: [] for group in self.groups}
        self.nodes = {group.name: Nodes() for group in self.groups}
        for group in self.groups:
            for _ in range(group.low):
                self._add_pod(group, -1000.0).joined = group.start_delay + process_start - 1000.0
        for place, job in enumerate(self.jobs):
            if job.arrival is not None or not place:
                self._at(job.arrival or 0.0, self._arrive, place)

    def all_pods(self):
        return itertools.chain.from_iterable(self.pods.values())

    def active(self, group):
        return [pod for pod in self.pods[group.name] if not pod.leaving]

    @property
    def next_event(self):
        return self._events[0][0] if self._events else None

    def advance(self, until):
        while self._events and self._events[0][0] <= until:
            self.changed, _, action, arguments = heapq.heappop(self._events)
            self.now = self.changed
            action(*arguments)
        self.now = until

    def resize(self, group, size, order, drain):
        """`order` sorts the victims. Without a drain, their running tasks start again."""
        active = self.active(group)
        if size == len(active):
            return
        self.changed = self.now
        for _ in range(size - len(active)):
            self.pods_started += 1
            self._at(
                self.now + group.start_delay + self.process_start, self._join, self._add_pod(group, self.now)
            )
        victims = sorted(active, key=order)[: max(0, len(active) - size)]
        for pod in victims:
            pod.leaving = True
            if pod.work and not drain:
                self._enqueue(*pod.work[:2])
                self.reruns, pod.work = self.reruns + 1, None
        for pod in victims:
            self._empty(pod)
        self._assign(self.all_pods())

    def set_aside(self, pod, aside):
        pod.aside, pod.copy = aside, None
        if aside:
            self._empty(pod)
        else:
            self._assign([pod])

    def bill(self):
        """Up to now. Fixed groups are left out, and so are a minimum's pods once the work is over."""
        seconds, self._billed = self.now - self._billed, self.now
        for group in self.groups:
            if group.low < group.high:
                pods = len(self.pods[group.name]) - group.low * (self.ended is not None)
                self.pod_seconds += max(0, pods) * seconds
                self.nodes[group.name].bill(seconds)

    def _add_pod(self, group, created):
        self.bill()
        pod = Pod(f"pod{next(self._serial)}x", group, created, self.nodes[group.name].place(self.now))
        self.pods[group.name].append(pod)
        return pod

    def _remove_pod(self, pod):
        self.bill()
        self.pods[pod.group.name].remove(pod)
        self.nodes[pod.group.name].free(pod.node, self.now)

    def _empty(self, pod):
        """Once its task has ended, its results are copied."""
        if not pod.work:
            pod.copy = object()
            self._at(self.now + pod.results.total() / COPY_RATE, self._copied, pod, pod.copy)

    def _copied(self, pod, copy):
        if pod.copy is not copy:
            return
        if pod.results and (others := [other for other in self.all_pods() if other.serves]):
            min(others, key=lambda other: other.results.total()).results.update(pod.results)
        pod.results, pod.copy = Counter(), None
        if pod.leaving:
            self._at(self.now + self.process_stop * (pod.joined is not None), self._remove_pod, pod)
            pod.joined = None

    def _at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, next(self._serial), action, arguments))

    def _arrive(self, place):
        job = self.jobs[place]
        run = Run(job, place, self.now, len(job.tasks), [len(task.inputs) for task in job.tasks])
        self.runs.append(run)
        self.open_jobs, self.submitted = self.open_jobs + 1, self.now
        for index, task in enumerate(job.tasks[: job.in_flight]):
            if not task.inputs:
                self._enqueue(run, index)
                continue
            self.waiting[task.name, task.resource] += 1
            for other in task.inputs:
                run.users[other].append(index)
                self.inputs[task.name][job.tasks[other].name] = None
        self._assign(self.all_pods())

    def _enqueue(self, run, index):
        task = run.job.tasks[index]
        self.queued[task.name, task.resource] += 1
        heapq.heappush(self._queues[task.resource], (run.arrival, run.place, index, run))

    def _join(self, pod):
        if not pod.leaving:
            pod.joined = self.now
            self._assign([pod])

    def _assign(self, pods):
        for pod in pods:
            if pod.work or not pod.serves:
                continue
            for resource in (*pod.group.resources, None):
                if self._queues[resource]:
                    *_, index, run = heapq.heappop(self._queues[resource])
                    pod.work = run, index, self.now
                    _take_one(self.queued, (pod.task.name, resource))
                    self._at(self.now + pod.task.seconds, self._finish, pod, pod.work)
                    break

    def _finish(self, pod, work):
        if pod.work is not work:
            return
        (run, index, _), task, pod.work = work, pod.task, None
        length = self.lengths.setdefault(task.name, Length(task.seconds))
        length.average, length.tasks = (length.average + task.seconds) / 2, min(length.tasks + 1, MEAN_OVER)
        length.mean += (length.average - length.mean) / length.tasks
        self.finished += 1
        if task.megabytes:
            pod.results[run.place] += task.megabytes
        if pod.leaving or pod.aside:
            self._empty(pod)
        for user in run.users.get(index, ()):
            run.unmet[user] -= 1
            if not run.unmet[user]:
                _take_one(self.waiting, (run.job.tasks[user].name, run.job.tasks[user].resource))
                self._enqueue(run, user)
        run.left -= 1
        if refills := run.job.in_flight and run.left >= run.job.in_flight:
            self._enqueue(run, len(run.job.tasks) - run.left + run.job.in_flight - 1)
        if not run.left:
            self._end(run)
        self._assign(self.all_pods() if refills or index in run.users else [pod])

    def _end(self, run):
        run.ended = self.submitted = self.now
        self.open_jobs -= 1
        if run.job.keeps_results:
            self.holding.add(run.place)
        else:
            self._release(run.place)
        self._at(self.now + run.job.pause, self._follow, run.place + 1)

    def _release(self, place):
        self.holding.discard(place)
        for pod in self.all_pods():
            pod.results.pop(place, None)

    def _follow(self, place):
        for held in [held for held in self.holding if held + self.jobs[held].keeps_results == place]:
            self._release(held)
        if place < len(self.jobs) and self.jobs[place].arrival is None:
            self._arrive(place)
        elif len(self.runs) == len(self.jobs) and not self.open_jobs:
            self.bill()
            self.ended = self.now


def _take_one(counter, key):
    counter[key] -= 1
    if not counter[key]:
        del counter[key]
