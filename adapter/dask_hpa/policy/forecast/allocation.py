"""One scheduler's groups, with its work and its data shared out among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dask_hpa.model.reading import Reading
from dask_hpa.model.status import Floor
from dask_hpa.policy.demand.clients import ClientDemand
from dask_hpa.policy.forecast.data import Data
from dask_hpa.policy.forecast.placement import Work
from dask_hpa.policy.inputs import Rules
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Reason

# What a floor's rule gives: its floor, whose sentence is a reason while it decides the size, and others.
Claims = Iterator[Floor | Reason]


@dataclass(slots=True)
class Allocation:
    groups: Sequence[GroupView]
    reading: Reading
    work: dict[GroupView, Work]
    data: dict[GroupView, Data]
    reasons: Sequence[Reason]  # Of tasks that fit no group.
    unmapped: int  # Workers of no known pod.
    fresh: bool  # The latest reading worked, so it may be acted on.
    rules: Rules
    now: float
    clients: ClientDemand
    trial: "Allocation | None" = None  # What it would be if no group were paused or only observed.

    @property
    def has_scheduler(self) -> bool:
        """False once it is gone, when the reading is an empty one that stands in."""
        return bool(self.reading.scheduler_id) or self.reading.source == "stock"
