"""A group wants the largest of its floors. Each is one file, and one row here."""

from collections.abc import Callable

from dask_hpa.policy.floors import (
    coming,
    data,
    expiry,
    held,
    recipient,
    requested,
    schedule,
    shuffle,
    waiting,
    warm,
    warm_up,
    work,
)
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.observe.views import GroupView

# Of floors that tie, the first is named as the cause.
FLOORS: tuple[Callable[[GroupView, Allocation], Claim], ...] = (
    work.floor,
    held.floor,
    data.floor,
    recipient.floor,
    expiry.floor,
    requested.floor,
    waiting.floor,
    warm_up.floor,
    schedule.floor,
    shuffle.floor,
    coming.floor,
    warm.floor,
)
