"""Runnable work, counted by resource shape and never expanded into tasks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from dask_hpa.model.cluster import PodShape
from dask_hpa.model.reading import TaskKind, Worker
from dask_hpa.policy.observe.pods import is_long
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import LONG_TASK

UNKNOWN_TASK = 10.0  # Seconds assumed until a task of the kind has finished.
EPSILON = 1e-9

Shape = tuple[tuple[str, float], ...]


def shape_of(resources: Mapping[str, float]) -> Shape:
    return tuple(sorted((name, need) for name, need in resources.items() if need > 0))


def slots_per_pod(pod: PodShape, shape: Shape) -> int:
    slots = float(pod.threads or 1)
    for name, need in shape:
        slots = min(slots, pod.resources.get(name, 0) / need)
    return (pod.processes or 1) * int(slots + EPSILON)


@dataclass(slots=True)
class Batch:
    """The tasks of one kind."""

    seconds: float
    unstarted: int
    running: int  # Short ones: the next of them may well run elsewhere.


@dataclass(slots=True)
class Demand:
    shape: Shape
    batches: list[Batch] = field(default_factory=list)
    # Long tasks stay where they run: their number by group UID, or by "" for unmapped workers.
    seated: dict[str, int] = field(default_factory=dict)

    @property
    def unstarted(self) -> int:
        return sum(batch.unstarted for batch in self.batches)

    @property
    def running(self) -> int:
        return sum(batch.running for batch in self.batches) + sum(self.seated.values())

    @property
    def seconds(self) -> float:
        return sum(batch.seconds * (batch.unstarted + batch.running) for batch in self.batches)

    def slots(self, target: float) -> float:
        """Slots that clear the backlog in `target` seconds; never more than one for a task."""
        return sum(_slots(batch, target) for batch in self.batches)

    def slots_on_arrival(self, target: float, startup: float, present: float) -> float:
        """The same for what the `present` slots will have left when new pods join."""
        lasting = sum(_slots(batch, target) for batch in self.batches if batch.seconds >= startup)
        brief = [batch for batch in self.batches if batch.seconds < startup]
        work = sum(batch.seconds * (batch.unstarted + batch.running) for batch in brief)
        free = max(0.0, present - lasting - sum(self.seated.values()))
        left = max(0.0, 1 - free * startup / work) if work else 0.0
        return lasting + left * sum(_slots(batch, target) for batch in brief)


def _slots(batch: Batch, target: float) -> float:
    return batch.running + batch.unstarted * min(1.0, batch.seconds / target)


def count_demand(
    kinds: Sequence[TaskKind], views: Iterable[GroupView], unmapped: Iterable[Worker]
) -> list[Demand]:
    demands: dict[Shape, Demand] = {}
    of_kind = [demands.setdefault(s := shape_of(kind.resources), Demand(s)) for kind in kinds]
    running, oldest = [0] * len(kinds), [0.0] * len(kinds)

    def add(worker: Worker, owner: str, threshold: float) -> None:
        for tasks in worker.running:
            index = tasks.kind
            if tasks.age > oldest[index]:
                oldest[index] = tasks.age
            if worker.status != "running":
                continue
            if is_long(tasks, worker, kinds[index], threshold):
                seated = of_kind[index].seated
                seated[owner] = seated.get(owner, 0) + tasks.tasks
            else:
                running[index] += tasks.tasks

    # Tasks that run on draining pods or paused workers end there, so they are no demand.
    for view in views:
        if not view.needs_probe:
            uid, threshold = view.group.uid, view.long_task
            for each in view.active:
                for worker in each.workers:
                    add(worker, uid, threshold)
    for worker in unmapped:
        add(worker, "", LONG_TASK)

    for index, kind in enumerate(kinds):
        if kind.seconds is None:
            seconds = max(UNKNOWN_TASK, 2 * oldest[index])
        else:
            seconds = max(kind.seconds, oldest[index], 0.001)
        of_kind[index].batches.append(Batch(seconds, kind.unstarted, running[index]))
    for demand in demands.values():  # Sums of floats must not depend on the reply's order.
        demand.batches.sort(key=lambda batch: (batch.seconds, batch.unstarted, batch.running))
    return [demands[shape] for shape in sorted(demands) if demands[shape].running or demands[shape].unstarted]
