"""Count the primes below a limit. The tasks also sleep, to stand for work that needs more workers."""

import functools
import math
from typing import Any

from dask_hpa.sandbox.journal import Journal

CHUNK = 5_000
CHUNKS = 60
BATCHES = 6
LIMIT = CHUNK * CHUNKS


def submit(client: Any, journal: Journal) -> dict[str, list[Any]]:
    """The futures by stage: many short CPU tasks, then GPU tasks beside one long CPU task."""
    task = functools.partial(journal.submit, client)
    chunks = [
        task(f"count-{i}", i * CHUNK, (i + 1) * CHUNK, seconds=2, work=count_primes) for i in range(CHUNKS)
    ]
    batches = [
        task(f"gather-{i}", *chunks[i::BATCHES], seconds=3, work=_add, resources={"GPU": 1})
        for i in range(BATCHES)
    ]
    audit = task("audit", *chunks, seconds=22, work=_add)
    total = task("total", audit, *batches, work=_agreed)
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
