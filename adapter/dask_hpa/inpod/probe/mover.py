"""Copy the results of a worker that is set aside to workers that are running."""

import asyncio
from typing import Any

from dask_hpa.inpod.copier import NO_ROOM, UNCOPYABLE, Copier
from dask_hpa.inpod.probe.slices import Steps, in_slices, logger
from dask_hpa.inpod.recipients import Recipients

RETRY_AFTER = 0.5


class Mover:
    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        self.recipients = Recipients(scheduler.rpc, self.listing, fresh_for=0)

    async def listing(self) -> dict[str, Any]:
        return {address: worker.identity() for address, worker in self.scheduler.workers.items()}

    async def add_keys(self, worker: str, keys: list[Any]) -> None:
        self.scheduler.add_keys(worker=worker, keys=keys)

    async def copy(self, worker: Any, tasks: list[Any]) -> tuple[str, list[Any]]:
        """One pass. Returns "uncopyable" or "no room" and the tasks that are stuck, or ("", []).

        That means either that all were copied, or that another pass may do better.
        """
        copier = Copier(self.recipients, worker.address, self.add_keys)
        try:
            await copier.copy(task.key for task in tasks)
        except (OSError, asyncio.TimeoutError):
            await asyncio.sleep(RETRY_AFTER)
            return "", []
        except Exception as error:  # Such as a worker that runs no functions.
            logger.warning("dask-hpa: cannot copy the results of %s: %r", worker.address, error)
            return UNCOPYABLE, tasks
        stuck: dict[str, list[Any]] = {UNCOPYABLE: [], NO_ROOM: [], "": []}

        def sort_out() -> Steps:
            for task in tasks if copier.left else ():
                if (result := copier.left.pop(task.key, None)) and task in worker.has_what:
                    stuck[result.obstacle].append(task)
                yield

        await in_slices(sort_out())
        for word in (UNCOPYABLE, NO_ROOM):
            if stuck[word]:
                return word, stuck[word]
        if stuck[""]:
            await asyncio.sleep(RETRY_AFTER)
        return "", []
