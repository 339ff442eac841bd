"""What the policy is given, and what it carries from one plan to the next."""

import math
from typing import Literal, Self

from msgspec import Struct

from dask_hpa.model.advice import Advice
from dask_hpa.model.cluster import Group
from dask_hpa.model.reading import Reading
from dask_hpa.policy.tuning import HPA_LAG

Trouble = Literal["scheduler", "starting", "kubernetes"]


class Rules(Struct, frozen=True):
    hpa_period: float = 15.0
    reaper_grace: float = 300.0
    replica: str = ""  # This copy of the adapter.


class Told(Struct, frozen=True):
    """The numbers that this replica has given out for one group."""

    last: dict[int, float] = {}  # When each last was.
    lag: float = HPA_LAG  # How much later one can still change the Deployment.


class Snapshot(Struct, frozen=True):
    """One scheduler and all of its groups."""

    groups: tuple[Group, ...]
    reading: Reading | None = None  # The last good one.
    read_at: float | None = None
    error: str = ""  # Why the latest attempt failed.
    unbroken_since: float | None = None  # The start of this run of good readings of one scheduler id.
    absent_since: float | None = None  # Since when its Service has selected no Running pod.
    trouble: Trouble = "scheduler"  # Where `error` lies.
    told: dict[str, Told] = {}  # By group UID.


class State(Struct, frozen=True):
    """What one rule remembers of one group. A plan that does not renew it forgets it."""


class LastingState(State, frozen=True):
    """It is kept while the rule does not run, as when the scheduler can't be read."""


class LearntState(LastingState, frozen=True):
    """It is stored, so that it outlives the process. Its fields are part of the stored format."""

    def merged(self, stored: Self, saved: float) -> Self:
        """What to go on with, given what the leader had at the time `saved`."""
        return stored


Memory = dict[type[State], State]


class History(Struct, frozen=True):
    groups: dict[str, Memory] = {}  # By UID.
    advice: Advice | None = None  # From the last plan, if the probe waits for it.
    due: float = math.inf  # When a group may want more pods although no reading has changed.
