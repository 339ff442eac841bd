"""The memory that results really take.

Dask sizes an object that wraps arrays at a few bytes, and calls the rest unmanaged. So are a leak and a big
import, which leave with their pod. Only the worker can tell them apart, by measuring its results.
"""

import asyncio
import time
from itertools import islice
from typing import Any, NamedTuple

from dask_hpa.inpod.devices import DEVICE_PACKAGES, DEVICE_RESOURCE
from dask_hpa.inpod.probe.slices import logger
from dask_hpa.inpod.remote import RemotePorter

LOOK_EVERY, WEIGH_AGAIN_AFTER, WEIGHING_PATIENCE, WEIGHED_AT_ONCE = 1.0, 10.0, 30.0, 8
NOTABLE_SHARE, NOTABLE_BYTES = 0.05, 256 * 2**20  # Unmanaged growth; the share is of the worker's limit.


class Weighing(NamedTuple):
    """A worker as it was when it weighed its results, and what it found."""

    at: float = -WEIGH_AGAIN_AFTER
    keys: int = 0
    counted: int = 0  # By Dask.
    unmanaged: int = 0
    hidden: int = 0
    on_device: int = 0
    device_limit: int = 0


def unmanaged(worker: Any) -> int:
    metrics = worker.metrics
    in_memory = metrics.get("managed_bytes", 0) - metrics.get("spilled_bytes", {}).get("memory", 0)
    return max(0, int(metrics.get("memory", 0) - in_memory))


def declares_device(worker: Any) -> bool:
    return "gpu_memory_used" in worker.metrics or any(map(DEVICE_RESOURCE.search, worker.resources or ()))


class Weights:
    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        self.when_empty: dict[str, int] = {}  # Each worker's unmanaged memory while it had no result.
        self.weighed: dict[str, Weighing] = {}
        self.asking: dict[str, asyncio.Future[None]] = {}

    def hidden_bytes(self, worker: Any) -> int:
        """What its results take beyond Dask's count. Growth that is not yet weighed counts in full."""
        spilled = worker.metrics.get("spilled_bytes", {})
        on_disk = max(0, int(spilled.get("disk", 0) - spilled.get("memory", 0)))
        last = self.weighed.get(worker.address) or Weighing()
        hidden = last.hidden * min(len(worker.has_what), last.keys) // max(1, last.keys)
        return on_disk + min(hidden + self.unweighed(worker), unmanaged(worker))

    def unweighed(self, worker: Any) -> int:
        last = self.weighed.get(worker.address) or Weighing(unmanaged=self.when_empty.get(worker.address, 0))
        growth = unmanaged(worker) - last.unmanaged
        notable = min(NOTABLE_SHARE * (worker.memory_limit or 2**62), NOTABLE_BYTES)
        # With tasks running and the same results, it is the tasks' own working memory.
        of_tasks = worker.processing and last.keys == len(worker.has_what)
        return growth if growth > notable and not of_tasks else 0

    async def one_round(self) -> None:
        workers = list(self.scheduler.workers.values())
        await asyncio.sleep(LOOK_EVERY * (1 + len(workers) // 200))
        for known in (self.when_empty, self.weighed):
            for address in known.keys() - self.scheduler.workers.keys():
                del known[address]
        for worker in workers:
            if not worker.has_what:
                self.weighed.pop(worker.address, None)
                if not worker.processing:
                    self.when_empty[worker.address] = unmanaged(worker)
            elif len(self.asking) < WEIGHED_AT_ONCE and self.is_due(worker):
                self.asking[worker.address] = asyncio.ensure_future(self.ask(worker))

    def is_due(self, worker: Any) -> bool:
        last = self.weighed.get(worker.address) or Weighing()
        if worker.address in self.asking or time.monotonic() - last.at < WEIGH_AGAIN_AFTER:
            return False
        if self.unweighed(worker):
            return True
        if (last.keys, last.counted) == (len(worker.has_what), worker.nbytes):
            return False
        # New results may also fill memory that the process had taken before, or a GPU.
        if last.hidden or last.on_device or unmanaged(worker) > NOTABLE_BYTES or declares_device(worker):
            return True
        return any(str(task.type).partition(".")[0] in DEVICE_PACKAGES for task in islice(worker.has_what, 4))

    async def ask(self, worker: Any) -> None:
        state, found = (len(worker.has_what), worker.nbytes, unmanaged(worker)), (0, 0, 0)
        try:
            call = RemotePorter(self.scheduler.rpc(worker.address)).call("survey")
            found = await asyncio.wait_for(call, WEIGHING_PATIENCE)
        except (OSError, asyncio.TimeoutError):  # It is gone or busy, so its growth still counts.
            return
        except Exception as error:
            logger.warning("dask-hpa: %s could not weigh its results: %r", worker.address, error)
        finally:
            del self.asking[worker.address]
        self.weighed[worker.address] = Weighing(time.monotonic(), *state, *found)


def device_memory(worker: Any, weights: Weights | None) -> tuple[int, int]:
    """The size of its GPU, or 0 if pynvml does not tell it, and the bytes of its results there.

    Results that came since it last weighed them count as if they were all on the GPU.
    """
    last = (weights and weights.weighed.get(worker.address)) or Weighing()
    size = last.on_device * min(len(worker.has_what), last.keys) // max(1, last.keys)
    if size or declares_device(worker):
        size += max(0, worker.nbytes - last.counted)
    # Old releases of Dask leave the size out of their heartbeats.
    return int(worker.metrics.get("gpu-memory-total") or last.device_limit), size
