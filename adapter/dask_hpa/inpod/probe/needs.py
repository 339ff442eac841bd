"""The resources that tasks need and workers offer."""

import math
from functools import lru_cache
from itertools import islice
from typing import Any

MAX_TALLIES = 1000
MAX_RESOURCES, MAX_TEXT, MIN_AMOUNT, MAX_AMOUNT = 32, 300, 1e-9, 1e18

Needs = tuple[tuple[str, float], ...]


def text(value: object) -> str:
    return str(value)[:MAX_TEXT].encode(errors="replace").decode()


@lru_cache(maxsize=4 * MAX_TALLIES)
def amounts(resources: Needs) -> Needs:
    """Finite and positive. A need of zero stays, since Dask still wants the resource declared."""
    return tuple(
        (text(name), min(float(amount), MAX_AMOUNT) if amount > MIN_AMOUNT else MIN_AMOUNT)
        for name, amount in islice(resources, MAX_RESOURCES)
    )


def coarse(needs: Needs) -> Needs:
    """Rounded down, so that work which fits a worker still seems to."""
    return tuple((name, 2.0 ** math.floor(math.log2(amount))) for name, amount in amounts(needs))


def needs_of(task: Any) -> Needs:
    return tuple(task.resource_restrictions.items()) if task.resource_restrictions else ()


def fits(needs: Needs, room: dict[str, float]) -> bool:
    for name, amount in needs:  # noqa: SIM110 (a generator would take three times as long)
        if room.get(name, -1) < amount - MIN_AMOUNT:
            return False
    return True


def take(needs: Needs, room: dict[str, float]) -> None:
    for name, amount in needs:
        room[name] = room.get(name, 0) - amount
