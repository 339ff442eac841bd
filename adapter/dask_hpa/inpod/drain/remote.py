"""Code that runs in a worker, its nanny or the scheduler."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from dask_hpa.inpod.remote import Source

DRAINS_ECHO = "dask-hpa-drain"  # Tells the probe that a connection's polls are no `wait_for_workers`.


def take_hold(dask_worker: Any, variables: dict[str, str], hook: int) -> SimpleNamespace | None:
    """Say who this worker is and, if it is the pod's, give it a handler. `run` would log every poll."""
    from distributed.core import Status
    from distributed.worker_state_machine import FreeKeysEvent

    worker = dask_worker
    if not hasattr(worker, "batched_stream") or any(os.environ.get(k, "") != v for k, v in variables.items()):
        return None
    # In a shuffle it stays "running". This tells the probe to pin no further shuffle to it.
    worker.log_event("dask-hpa-leaving", worker.id)

    def steer(keep_working: bool, mind_shuffles: bool = True) -> dict[str, Any]:
        plugin = worker.extensions.get("shuffle") or worker.plugins.get("shuffle")
        runs = getattr(getattr(plugin, "shuffle_runs", None), "_active_runs", None)
        shuffling = mind_shuffles and bool(runs or getattr(plugin, "shuffles", None))
        if shuffling or keep_working:
            # A shuffle's last tasks are pinned to this worker and stall unless it is running.
            if worker.status == Status.closing_gracefully:
                worker.status = Status.running
        elif worker.status in (Status.running, Status.paused, Status.closing_gracefully):
            if worker.status != Status.closing_gracefully:
                worker.status = Status.closing_gracefully
            states = ("waiting", "ready", "constrained")
            unstarted = [key for key, task in worker.state.tasks.items() if task.state in states]
            if unstarted:
                # Forget them in the same turn of the event loop, so that none can start here as well.
                stimulus = f"dask-hpa-drain-{time.time()}"
                worker.handle_stimulus(FreeKeysEvent(keys=unstarted, stimulus_id=stimulus))
                for key in unstarted:
                    worker.batched_send({"op": "reschedule", "key": key, "stimulus_id": stimulus})
        return {"shuffling": shuffling, "actors": list(worker.state.actors)}

    def outlive_hook() -> None:
        """If the worker's process ended first, so would the container, and the hook would count as failed."""
        with suppress(OSError, IndexError):
            while Path(f"/proc/{hook}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z":
                time.sleep(0.05)

    threading.Thread(target=outlive_hook, name="dask-hpa-drain", daemon=False).start()
    worker.handlers.update(dask_hpa_steer=steer)
    # Dask would send a dict in pieces, which a Wire can't join.
    return SimpleNamespace(name=str(worker.name), scheduler=worker.scheduler.address, nanny=worker.nanny)


def allow_restarts(allowed: bool) -> int:
    """Runs in a nanny's process, which holds all nannies of one command. Returns how many there are."""
    from distributed import Nanny
    from distributed.core import Status

    before, after = Status.running, Status.closing_gracefully
    if allowed:
        before, after = after, before
    for nanny in Nanny._instances:
        if nanny.status == before:
            nanny.status = after
    return sum(n.status not in (Status.closing, Status.closed, Status.failed) for n in Nanny._instances)


IS_IN_SHUFFLE = Source(
    """lambda address, dask_scheduler: any(
        address in shuffle.participating_workers
        for plugin in [dask_scheduler.extensions.get("shuffle")]
        for name in ("active_shuffles", "states")
        for shuffle in getattr(plugin, name, {}).values())"""
)
WARN_CLIENTS = Source("lambda message, dask_scheduler: dask_scheduler.log_event('warn', message)")
