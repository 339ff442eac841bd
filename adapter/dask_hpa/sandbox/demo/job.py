"""Count the primes below a limit. The tasks also sleep, to stand for work that needs more workers."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

from dask_hpa.sandbox.journal import Journal

CHUNK = 5_000
CHUNKS = 60
BATCHES = 6
LIMIT = CHUNK * CHUNKS


def submit(client: Any, journal: Journal) -> dict[str, list[Any]]:
    """The futures by stage: many short CPU tasks, then GPU tasks beside one long CPU task."""

    def task(name: str, seconds: float, work: Callable[..., int], *inputs: object, **options: object) -> Any:
        return client.submit(
            functools.partial(_logged, journal, name, seconds, work), *inputs, key=name, **options
        )

    chunks = [task(f"count-{i}", 2, count_primes, i * CHUNK, (i + 1) * CHUNK) for i in range(CHUNKS)]
    batches = [
        task(f"gather-{i}", 3, _add, *chunks[i::BATCHES], resources={"GPU": 1}) for i in range(BATCHES)
    ]
    audit = task("audit", 22, _add, *chunks)
    total = task("total", 0, _agreed, audit, *batches)
    return {"CPU": chunks, "GPU": batches, "long CPU": [audit], "result": [total]}


def count_primes(start: int, stop: int) -> int:
    composite = bytearray(stop)
    for factor in range(2, math.isqrt(stop) + 1):
        composite[factor * factor :: factor] = b"\1" * len(range(factor * factor, stop, factor))
    return composite[max(start, 2) :].count(0)


def _add(*numbers: int) -> int:
    return sum(numbers)


def _agreed(audit: int, *batches: int) -> int:
    if audit != sum(batches):
        raise ValueError(f"the CPU counted {audit} and the GPUs {sum(batches)}")
    return audit


def _logged(journal: Journal, name: str, seconds: float, work: Callable[..., int], *inputs: int) -> int:
    journal.write(name, "start")
    time.sleep(seconds)
    result = work(*inputs)
    journal.write(name, "end")
    return result
