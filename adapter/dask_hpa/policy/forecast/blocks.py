"""The work ahead as blocks of like tasks: first the runnable kinds, then the stages that wait for them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from dask_hpa.model.reading import Reading, Stage, TaskKind
from dask_hpa.policy.demand.tasks import Shape, shape_of

LEAST_GUESS = 20.0  # For tasks of which nothing is known. Too few pods cost a whole further round.
SHORTEST_GUESS = 2.0  # For those that follow short tasks.
LONGER_THAN_INPUTS = 4.0


@dataclass(slots=True)
class Block:
    shape: Shape
    tasks: float  # That have not started.
    seconds: float
    running: Mapping[float, int] = field(default_factory=dict)  # Their number by the seconds they have left.
    parents: tuple[int, ...] = ()
    share: float = 1.0  # How much of its parents must have run before its first task can.
    depth: int = 0  # 0 is runnable.


def blocks_of(reading: Reading, startup: Callable[[Shape], float]) -> list[Block]:
    ages: list[dict[float, int]] = [defaultdict(int) for _ in reading.kinds]
    for worker in reading.workers:
        for running in worker.running:
            ages[running.kind][_coarse(running.age)] += running.tasks
    blocks = [_runnable(kind, aged, startup) for kind, aged in zip(reading.kinds, ages, strict=True)]
    runnable = sum(map(_size, blocks))
    for stage in reading.stages:
        parents = (*stage.behind, *(len(reading.kinds) + index for index in stage.after))
        blocks.append(_waiting(stage, parents, [blocks[index] for index in parents], runnable, startup))
    return blocks


def _coarse(age: float) -> float:
    """Two figures at most, so that a thousand workers make few entries."""
    return round(age * 10) / 10 if age < 10 else float(f"{age:.1e}")


def _guess(startup: float) -> float:
    """Where pods are slow to come, having too few costs more, so unknown tasks are taken to be longer."""
    return max(LEAST_GUESS, startup / 2)


def _runnable(kind: TaskKind, ages: Mapping[float, int], startup: Callable[[Shape], float]) -> Block:
    shape, typical = shape_of(kind.resources), 0.0
    half = sum(ages.values()) / 2
    for typical in sorted(ages):
        if (half := half - ages[typical]) < 0:
            break
    if kind.seconds is None:
        seconds = max(_guess(startup(shape)), 2 * max(ages, default=0))
    else:
        seconds = max(kind.seconds, kind.mean or 0, 0.001)
        seconds = 2 * typical if typical > seconds else seconds
    running: dict[float, int] = defaultdict(int)
    for age, tasks in ages.items():
        running[_coarse(max(seconds - age, age / 2))] += tasks
    return Block(shape, kind.unstarted, seconds, running)


def _waiting(
    stage: Stage,
    indexes: tuple[int, ...],
    parents: list[Block],
    runnable: float,
    startup: Callable[[Shape], float],
) -> Block:
    shape, tasks, seconds = shape_of(stage.resources), float(stage.tasks), stage.seconds
    if seconds is None:
        seconds = _guess(startup(shape))
        if alike := [parent.seconds for parent in parents if parent.shape == shape]:
            seconds = min(seconds, max(SHORTEST_GUESS, LONGER_THAN_INPUTS * max(alike)))
    if stage.chained:  # As many chains as there are runnable tasks, each taken as one long task.
        chains = max(1.0, min(tasks, runnable))
        tasks, seconds = chains, seconds * tasks / chains
    share = min(1.0, stage.inputs / max(1.0, sum(map(_size, parents))))
    depth = 1 + max((parent.depth for parent in parents), default=0)
    return Block(shape, tasks, max(seconds, 0.001), {}, indexes, share, depth)


def _size(block: Block) -> float:
    return block.tasks + sum(block.running.values())
