"""Mend what Dask does with `allow_other_workers=True` when the workers that a task wants are not there.

A task that prefers a worker, and finds none running at all, is never offered to those that join later. One
that needs a resource is sent to any worker, or stolen by one, and fails there with a KeyError.
"""

from typing import Any


def mend_loose_tasks(scheduler: Any) -> None:
    decide, valid_workers = scheduler.decide_worker_non_rootish, scheduler.valid_workers

    def decide_soundly(task: Any) -> Any:
        if not task.loose_restrictions:
            return decide(task)
        worker = decide(task) if not task.resource_restrictions or valid_workers(task) else None
        if worker is None or task.resource_restrictions:
            # Its preference has had its chance. What it needs is binding.
            task.worker_restrictions, task.host_restrictions, task.loose_restrictions = set(), set(), False
        return worker or decide(task)

    scheduler.decide_worker_non_rootish = decide_soundly
