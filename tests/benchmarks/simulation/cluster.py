"""One group of one-slot pods and a first-in, first-out queue, in simulated time."""

import heapq
import itertools
from collections import deque
from dataclasses import dataclass


@dataclass(eq=False)
class Job:
    arrival: float
    seconds: list
    left: int = 0
    ended: float | None = None


@dataclass(eq=False)
class Pod:
    name: str
    created: float
    joined: bool = False
    leaving: bool = False
    task: tuple | None = None  # Its job, its length and its start.
    cost: int | None = None


class Cluster:
    def __init__(self, jobs, low, high, startup):
        self.low, self.high, self.startup = low, high, startup
        self.now, self.pod_seconds, self.pods_started, self.reruns = 0.0, 0.0, 0, 0
        self.average = None  # Dask's: the latest task has half the weight.
        self.queue, self.pods, self.open_jobs = deque(), [], 0
        self.jobs = [Job(arrival, seconds, len(seconds)) for arrival, seconds in jobs]
        self._events, self._serial = [], itertools.count()
        for job in self.jobs:
            self._at(job.arrival, self._arrive, job)
        self.pods = [Pod(f"pod{next(self._serial)}x", -1000.0 - startup, joined=True) for _ in range(low)]

    @property
    def active(self):
        return [pod for pod in self.pods if not pod.leaving]

    def advance(self, until):
        while self._events and self._events[0][0] <= until:
            at, _, action, arguments = heapq.heappop(self._events)
            self._bill(at)
            action(*arguments)
        self._bill(until)

    def resize(self, size, order, drain):
        """`order` sorts the victims. Without a drain, their running tasks start again."""
        active = self.active
        for _ in range(size - len(active)):
            pod = Pod(f"pod{next(self._serial)}x", self.now)
            self.pods.append(pod)
            self.pods_started += 1
            self._at(self.now + self.startup, self._join, pod)
        for pod in sorted(active, key=order)[: max(0, len(active) - size)]:
            pod.leaving = True
            if pod.task and not drain:
                self.queue.appendleft(pod.task[:2])
                self.reruns, pod.task = self.reruns + 1, None
            if not pod.task:
                self.pods.remove(pod)
        self._assign(self.pods)

    def _at(self, time, action, *arguments):
        heapq.heappush(self._events, (time, next(self._serial), action, arguments))

    def _bill(self, until):
        self.pod_seconds += len(self.pods) * (until - self.now)
        self.now = until

    def _arrive(self, job):
        self.open_jobs += 1
        self.queue.extend((job, seconds) for seconds in job.seconds)
        self._assign(self.pods)

    def _join(self, pod):
        pod.joined = True
        self._assign([pod])

    def _assign(self, pods):
        for pod in pods:
            if self.queue and pod.joined and not pod.leaving and not pod.task:
                job, seconds = self.queue.popleft()
                pod.task = job, seconds, self.now
                self._at(self.now + seconds, self._finish, pod, pod.task)

    def _finish(self, pod, task):
        if pod.task is not task:
            return
        (job, seconds, _), pod.task = task, None
        self.average = seconds if self.average is None else (self.average + seconds) / 2
        job.left -= 1
        if not job.left:
            job.ended = self.now
            self.open_jobs -= 1
        if pod.leaving:
            self.pods.remove(pod)
        self._assign([pod])
