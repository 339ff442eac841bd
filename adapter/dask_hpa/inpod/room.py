"""Whether a worker has room for more. This runs in the worker, which alone knows how full it is now."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

SAFE_SHARE = 0.9  # Of a worker's memory limit. Its nanny kills it at 0.95.


class NoRoom(BaseException):
    """Not an Exception, which the code of a result's own class might catch."""


class Room:
    """A worker's host memory, for the length of one transfer or weighing.

    The limit is not the only danger. A worker that passes Dask's marks spills, and to spill a Python object
    it builds the whole pickle in memory. So past those marks there must be room for the heaviest pickle too.
    """

    def __init__(self, worker: Any, share: float, heaviest: Callable[[], int]) -> None:
        self.worker, self.share, self.heaviest = worker, share, heaviest
        self.limit = worker.memory_manager.memory_limit or math.inf
        self.began = self.used()

    def used(self) -> int:
        return int(self.worker.monitor.get_process_memory())

    def check(self, more: int, pickle_size: int, managed: int = 0) -> None:
        """Raises unless the process can grow by `more`, and Dask's count of its results by `managed`."""
        after = self.used() + more
        if after > self.share * self.limit:
            raise NoRoom
        if (
            self.spills(after, managed)
            and after + max(pickle_size, self.heaviest()) > SAFE_SHARE * self.limit
        ):
            raise NoRoom

    def spills(self, after: int, managed: int) -> bool:
        manager, fast = self.worker.memory_manager, getattr(self.worker.data, "fast", None)
        if not hasattr(fast, "total_weight"):
            return False
        target = (manager.memory_target_fraction or math.inf) * self.limit
        if managed and fast.total_weight + managed > target:  # type: ignore[union-attr]
            return True
        return bool(after > (manager.memory_spill_fraction or math.inf) * self.limit)


def device_use() -> tuple[int, int] | None:
    """The used and the total bytes of this worker's GPU, if pynvml tells them."""
    from distributed.diagnostics import nvml

    with suppress(Exception):
        return int(nvml.real_time()["memory-used"]), int(nvml.one_time()["memory-total"])
    return None


def check_device(more: int, held: int, share: float, trusted: int) -> None:
    """`held` is what its results take. It counts beside NVML's figure, which a memory pool keeps flat."""
    if use := device_use():
        used, total = use
        if max(used, held) + more > share * total:
            raise NoRoom
    elif held + more > trusted:
        raise NoRoom
