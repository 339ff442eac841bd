"""Which tasks hold a worker's threads."""

from itertools import chain, islice
from typing import Any

from dask_hpa.inpod.probe.needs import fits, needs_of, take

held_back: list[Any] = []  # Prefixes of shuffle transfers that wait for pods. Their age is not work.


def load(worker: Any) -> int:
    return len(worker.processing) - len(worker.long_running)


def cancelled_threads(worker: Any) -> int:
    """Dask can't stop a task that was cancelled. The scheduler forgets it, and takes its thread for free."""
    counts = worker.metrics.get("task_counts") or {}
    if not counts.get("cancelled"):
        return 0
    return max(0, min(int(counts["cancelled"]), worker.nthreads - int(counts.get("executing", 0))))


def holding_threads(worker: Any) -> dict[Any, float | None]:
    """The tasks that run, with their age at the last heartbeat; None for those presumed started since."""
    assigned, seceded = worker.processing, worker.long_running
    tasks = {task: age for task, age in worker.executing.items() if task in assigned and task not in seceded}
    if held_back:
        tasks.update({task: 0.0 for task in tasks if task.prefix in held_back})
    free = min(worker.nthreads, len(assigned) - len(seceded)) - len(tasks)
    # What a cancelled task holds is unknown, so beside one only the heartbeat counts.
    if free > 0 and worker.status.name == "running" and not cancelled_threads(worker):
        room = dict(worker.resources or ())
        if room:
            for task in chain(tasks, seceded):
                take(needs_of(task), room)
        misfit: object = NotImplemented
        for task in islice(assigned, len(tasks) + len(seceded) + free + 2):
            if task.resource_restrictions == misfit or task in tasks or task in seceded:
                continue
            if needs := needs_of(task):
                if not fits(needs, room):
                    misfit = task.resource_restrictions
                    continue
                take(needs, room)
            tasks[task] = None
            free -= 1
            if not free:
                break
    return tasks
