"""Runnable tasks, counted as they change state."""

import time
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, islice
from typing import Any

from distributed.diagnostics.plugin import SchedulerPlugin

from dask_hpa.inpod.devices import DEVICE_PACKAGES
from dask_hpa.inpod.probe.needs import MAX_TALLIES, Needs, coarse, needs_of
from dask_hpa.inpod.probe.stages import Waiting

RUNNABLE = frozenset(("queued", "no-worker", "processing"))
MEAN_OVER = 50  # Tasks.


class Tally:
    """Runnable tasks of one prefix and one need, or the tasks pinned to one address."""

    __slots__ = ("exact", "label", "needs", "prefix", "tasks")

    def __init__(self, label: Any, prefix: Any, needs: Needs | None) -> None:
        self.label, self.prefix, self.needs, self.tasks = label, prefix, needs, 0
        self.exact = needs is not None and label[0] is not None  # All its tasks have this prefix.


class Length:
    """How long the tasks of one prefix take."""

    __slots__ = ("average", "mean", "tasks")

    def __init__(self) -> None:
        self.average = 0.0  # Dask's own, which it forgets when one task outlasts it.
        self.mean, self.tasks = 0.0, 0


class Ledger(SchedulerPlugin):
    """Counts tasks as they change state. A scan is too slow, and a sample misses the one GPU task."""

    name = "dask-hpa"
    reporter: Any = None  # For those who have the scheduler, and want a reading without HTTP.

    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        shuffle = scheduler.extensions.get("shuffle")
        self.shuffles = getattr(shuffle, "active_shuffles", getattr(shuffle, "states", {}))
        self.lengths: dict[str, Length] = defaultdict(Length)
        self.waiting = Waiting()
        self.device_groups: dict[str, Any] = {}
        self.joined: dict[str, float] = {}  # When each worker did, which starts its --lifetime.
        self.submitted: dict[str, float] = {}  # When each client last did.
        self.finished = 0  # Tasks that have ended, well or badly.
        self.on_pinned: Callable[[Any], None] = lambda task: None  # Told when a pinned task begins to wait.
        self.recount()

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self.joined[worker] = time.time()

    def remove_worker(self, scheduler: Any, worker: str, **kwargs: Any) -> None:
        self.joined.pop(worker, None)

    def update_graph(self, scheduler: Any, *args: Any, client: str = "", **kwargs: Any) -> None:
        self.submitted[client] = time.monotonic()

    def remove_client(self, scheduler: Any, client: str) -> None:
        self.submitted.pop(client, None)

    def recount(self) -> None:
        """Also picks up restrictions that changed, which is no transition."""
        self.tallies: dict[Any, Tally] = {}
        self.pins: dict[str, Tally] = {}  # By address; "" has the tasks that no worker has taken.
        self.tally_of: dict[Any, Tally] = {}
        s = self.scheduler
        for task in chain(s.queued, s.unrunnable, *(worker.processing for worker in s.workers.values())):
            self.enter(task)

    def restart(self, scheduler: Any) -> None:
        self.device_groups.clear()
        self.waiting.samples.clear()
        self.recount()

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        """Runs several times for every task, so each branch does as little as it can."""
        if start not in RUNNABLE:
            if finish in RUNNABLE and key not in self.tally_of:
                self.enter(self.scheduler.tasks[key])
            elif finish == "waiting":
                task = self.scheduler.tasks[key]
                if task.waiting_on:
                    self.waiting.note(task)
                if (task.worker_restrictions or task.host_restrictions) and not task.loose_restrictions:
                    self.on_pinned(task)
            return
        if start == "queued" and finish == "processing" and not self.shuffles:
            return  # Queued tasks have no restrictions, so it stays in its tally.
        if tally := self.tally_of.pop(key, None):
            tally.tasks -= 1
            if not tally.tasks:
                del (self.pins if tally.needs is None else self.tallies)[tally.label]
        if finish == "erred":
            self.finished += 1
        elif finish == "memory":
            self.finished += 1
            prefix = tally.prefix if tally and tally.exact else self.scheduler.tasks[key].prefix
            if (average := prefix.duration_average) >= 0:
                length = self.lengths[prefix.name]
                if length.tasks < MEAN_OVER:
                    length.tasks += 1
                length.average = average
                length.mean += (average - length.mean) / length.tasks
            if (kwargs.get("typename") or "").partition(".")[0] in DEVICE_PACKAGES:
                group = self.scheduler.tasks[key].group
                self.device_groups[group.name] = group
                self.has_device_data()
        elif finish in RUNNABLE:
            self.enter(self.scheduler.tasks[key])

    def enter(self, task: Any) -> None:
        if (task.worker_restrictions or task.host_restrictions or self.shuffles) and self.is_pinned(task):
            tally = self.pin(task.processing_on.address if task.processing_on else "")
        else:
            prefix, needs = task.prefix, needs_of(task) if task.resource_restrictions else ()
            tally = self.tallies.get((prefix.name, needs)) or self.open(prefix, needs)
        tally.tasks += 1
        self.tally_of[task.key] = tally

    def pin(self, address: str) -> Tally:
        return self.pins.get(address) or self.pins.setdefault(address, Tally(address, None, None))

    def open(self, prefix: Any, needs: Needs) -> Tally:
        label = (prefix.name, needs)
        if len(self.tallies) >= MAX_TALLIES:
            label = (None, needs := coarse(needs))
            if needs and label not in self.tallies and len(self.tallies) >= 2 * MAX_TALLIES:
                return self.pin("")
        return self.tallies.setdefault(label, Tally(label, prefix, needs))

    def is_pinned(self, task: Any) -> bool:
        if task.worker_restrictions or task.host_restrictions:
            return not task.loose_restrictions
        # A shuffle's output is only given its address when it first runs.
        return bool(self.shuffles) and any(
            isinstance(other.key, str) and other.key.startswith("shuffle-barrier-")
            for other in islice(task.dependencies, 4)
        )

    def shuffling(self) -> set[str]:
        """The addresses of the workers that take part in a shuffle."""
        return {address for run in self.shuffles.values() for address in run.participating_workers}

    def seconds(self, prefix: Any) -> float | None:
        average: float = prefix.duration_average
        if average >= 0:
            return average
        return self.lengths[prefix.name].average if prefix.name in self.lengths else None

    def mean_seconds(self, prefix: Any) -> float | None:
        return self.lengths[prefix.name].mean if prefix.name in self.lengths else None

    def has_device_data(self) -> bool:
        while self.device_groups:
            name, group = next(iter(self.device_groups.items()))
            if group.states["memory"]:
                return True
            del self.device_groups[name]
        return False
