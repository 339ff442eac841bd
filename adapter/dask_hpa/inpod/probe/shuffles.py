"""Choose the workers that a P2P shuffle's outputs are pinned to. Dask takes all that it has at the start."""

from itertools import islice
from typing import Any

from dask_hpa.inpod.devices import DEVICE_RESOURCE
from dask_hpa.inpod.probe.needs import Needs, fits, needs_of
from dask_hpa.inpod.probe.slices import logger

LEAVING = "dask-hpa-leaving"  # The drain's event. A worker that is in a shuffle drains as "running".


def output_needs(barrier: Any) -> Needs:
    return next((needs_of(task) for task in islice(barrier.dependents, 1)), ())


def is_plain(resources: Any) -> bool:
    return not any(map(DEVICE_RESOURCE.search, resources or ()))


def output_workers(scheduler: Any, barrier: Any) -> list[Any]:
    """Not one that is leaving, and not a GPU that the outputs don't need: they would keep its pod."""
    needs, leaving = output_needs(barrier), {str(event) for _, event in scheduler.get_events(LEAVING)}
    alive = [worker for worker in scheduler.workers.values() if worker.status.name in ("running", "paused")]
    fitting = [w for w in alive if w.server_id not in leaving and fits(needs, w.resources or {})]
    return [worker for worker in fitting if is_plain(worker.resources)] or fitting


def steer_outputs(scheduler: Any) -> None:
    """Raises for releases before 2024, which choose in another way."""
    plugin = scheduler.extensions["shuffle"]
    calculate = plugin._calculate_worker_for

    def among_the_right_workers(spec: Any) -> Any:
        barrier = scheduler.tasks.get(f"shuffle-barrier-{spec.id}")
        if barrier is None or barrier.worker_restrictions:
            return calculate(spec)
        before = barrier.worker_restrictions
        try:
            barrier.worker_restrictions = {worker.address for worker in output_workers(scheduler, barrier)}
        except Exception:
            logger.exception("dask-hpa: could not choose a shuffle's workers")
        try:
            return calculate(spec)
        finally:
            barrier.worker_restrictions = before

    plugin._calculate_worker_for = among_the_right_workers
