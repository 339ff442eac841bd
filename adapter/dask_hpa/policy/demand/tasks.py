"""The work ahead, counted by resource shape and never expanded into tasks."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dask_hpa.model.cluster import PodShape
from dask_hpa.model.reading import Reading, TaskKind, Worker
from dask_hpa.policy import tuning
from dask_hpa.policy.observe.pods import is_long
from dask_hpa.policy.observe.views import GroupView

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
class Block:
    """The runnable tasks of one kind, or a stage of tasks that wait for others."""

    shape: Shape
    tasks: float  # That have not started.
    seconds: float
    running: Counter[float] = field(default_factory=Counter)  # Their number, by the seconds they have left.
    short: int = 0  # Those of them after which the next task may well run elsewhere.
    parents: tuple[int, ...] = ()
    depth: int = 0  # 0 is runnable.
    turns_over: bool = False  # Its tasks have been ending in about `seconds`.

    @property
    def size(self) -> float:
        return self.tasks + self.running.total()

    @property
    def rank(self) -> tuple[float, ...]:
        """Neither a forecast nor a sum of floats may depend on the order of the probe's reply."""
        return self.depth, -self.seconds, self.tasks, self.short, *sorted(self.running)

    def slots(self, target: float) -> float:
        """That clear it in `target` seconds; never more than one for a task."""
        return self.short + self.tasks * min(1.0, self.seconds / target)


@dataclass(slots=True)
class Demand:
    shape: Shape
    blocks: list[Block] = field(default_factory=list)  # The runnable ones.
    # Long tasks stay where they run: their number by group UID, or by "" for unmapped workers.
    seated: Counter[str] = field(default_factory=Counter)

    @property
    def unstarted(self) -> int:
        return int(sum(block.tasks for block in self.blocks))

    @property
    def running(self) -> int:
        return sum(block.short for block in self.blocks) + self.seated.total()


def count_demand(
    reading: Reading, views: Sequence[GroupView], unmapped: Sequence[Worker]
) -> tuple[list[Demand], list[Block]]:
    """With a block for each of the reading's kinds. A shape that only waiting tasks need has no blocks."""
    blocks = [Block(shape_of(kind.resources), kind.unstarted, 0.0) for kind in reading.kinds]
    demands = {block.shape: Demand(block.shape) for block in blocks}
    crews = [(view.group.uid, view.long_task, view.workers) for view in views if not view.needs_probe]
    # Tasks on draining pods or paused workers end there.
    for owner, threshold, workers in ("", tuning.LONG_TASK, unmapped), *crews:
        for worker in workers:
            for running in worker.running if worker.status == "running" else ():
                if is_long(running, worker, reading.kinds[running.kind], threshold):
                    demands[blocks[running.kind].shape].seated[owner] += running.tasks
                else:
                    blocks[running.kind].short += running.tasks

    ages = [defaultdict[float, int](int) for _ in blocks]
    for worker in reading.workers:
        if not reading.tasks_move:
            _leave_with(worker, blocks)
        for running in worker.running:  # Ages are rounded, so that a thousand workers make few entries.
            age = round(running.age) if running.age >= 10 else round(running.age * 10) / 10
            ages[running.kind][age] += running.tasks
    for block, kind, aged in zip(blocks, reading.kinds, ages, strict=True):
        block.seconds = _length(kind, aged, _guess(block.shape, views))
        block.turns_over = kind.seconds is not None and 2 * min(aged, default=0) != block.seconds
        for age, tasks in aged.items():
            block.running[max(block.seconds - age, age / 2)] += tasks
    for block in sorted(blocks, key=lambda block: block.rank):
        demands[block.shape].blocks.append(block)
    demands = {shape: demand for shape, demand in demands.items() if demand.running or demand.unstarted}
    coming = {shape_of(stage.resources) for stage in reading.stages}
    return [demands.get(shape) or Demand(shape) for shape in sorted(coming.union(demands))], blocks


def _leave_with(worker: Worker, blocks: Sequence[Block]) -> None:
    """Tasks that it was sent would reach no new pod. They are most likely of the kinds that it runs."""
    left: float = worker.unstarted
    for block in (*(blocks[running.kind] for running in worker.running), *blocks):
        if all(name in worker.resources for name, _ in block.shape):
            block.tasks, left = max(0, block.tasks - left), max(0, left - block.tasks)


def _guess(shape: Shape, views: Sequence[GroupView]) -> float:
    """Where pods are slow to come, having too few costs more, so unknown tasks are taken to be longer."""
    startups = [view.expected_startup for view in views if slots_per_pod(view.shape, shape)]
    return max(tuning.UNKNOWN_TASK, min(startups, default=0) / 2)


def _length(kind: TaskKind, ages: Mapping[float, int], guess: float) -> float:
    """If all that run are overdue, they are taken to be half done. One straggler says nothing of its kind."""
    if kind.seconds is None:
        return max(guess, 2 * max(ages, default=0))
    seconds, youngest = max(kind.seconds, kind.mean or 0, EPSILON), min(ages, default=0)
    return 2 * youngest if youngest > seconds else seconds


def add_stages(blocks: list[Block], reading: Reading, views: Sequence[GroupView]) -> None:
    runnable = sum(block.size for block in blocks)
    for stage in reading.stages:
        indexes = (*stage.behind, *(len(reading.kinds) + index for index in stage.after))
        parents = [blocks[index] for index in indexes]
        shape, tasks, seconds = shape_of(stage.resources), float(stage.tasks), stage.seconds
        if seconds is None:
            seconds = _guess(shape, views)
            if alike := [parent.seconds for parent in parents if parent.shape == shape]:
                seconds = min(seconds, max(tuning.SHORTEST_GUESS, tuning.LONGER_THAN_INPUTS * max(alike)))
        if stage.chained:  # As many chains as there are runnable tasks, each taken as one long task.
            chains = max(1.0, min(tasks, runnable))
            tasks, seconds = chains, seconds * tasks / chains
        depth = 1 + max((parent.depth for parent in parents), default=0)
        blocks.append(Block(shape, tasks, max(seconds, EPSILON), parents=indexes, depth=depth))
