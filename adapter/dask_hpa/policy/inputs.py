"""What the policy is given, and what it carries from one plan to the next."""

from msgspec import Struct

from dask_hpa.model.cluster import Group, PodShape
from dask_hpa.model.decision import Change
from dask_hpa.model.reading import Reading

STALE_AFTER = 30.0
NO_SCHEDULER_AFTER = 600.0

Highs = tuple[tuple[float, int], ...]  # (when last seen, value), values falling.


class Rules(Struct, frozen=True):
    hpa_period: float = 15.0
    reaper_grace: float = 300.0


class Snapshot(Struct, frozen=True):
    """One scheduler and all of its groups."""

    groups: tuple[Group, ...]
    reading: Reading | None = None  # The last good one.
    read_at: float | None = None
    error: str = ""  # Why the latest attempt failed.
    unbroken_since: float | None = None  # The start of this run of good readings of one scheduler id.
    absent_since: float | None = None  # Since when its Service has selected no Running pod.


class PodHistory(Struct, frozen=True, gc=False):
    ever_joined: bool = False
    absent_since: float | None = None
    cost: int | None = None
    cost_since: float = float("-inf")
    marks: int = 0  # Changes of its cost since the group last grew.


class GroupHistory(Struct):
    """`plan` changes a copy, and replaces its containers rather than changing them."""

    pods: dict[str, PodHistory] = {}
    busy_at: dict[str, float] = {}  # Kept only for `protect-busy`.
    startups: tuple[float, ...] = ()  # Watched, from creation to joining.
    readied: tuple[float, ...] = ()  # From creation to Ready, of pods that were not watched.
    declared: PodShape | None = None
    observed: PodShape | None = None  # What pods of the `declared` shape turned out to be.
    replicas: int | None = None
    joined: int = 0
    served: int | None = None
    latch: int | None = None
    peaks: Highs = ()
    recommendations: Highs = ()
    short_since: float | None = None  # The work has exceeded an unchanged size.
    idle_since: float | None = None  # No work, though perhaps data.
    zero_since: float | None = None
    gated_since: float | None = None
    outnumbered_since: float | None = None  # There have been more pods than the Deployment counts.
    changes: tuple[Change, ...] = ()


class History(Struct, frozen=True):
    groups: dict[str, GroupHistory] = {}
    # No-worker tasks that a stock scheduler left unassigned beside a free worker.
    known_restricted: int = 0


def since(start: float | None, holds: bool, now: float) -> float | None:
    """When a condition began to hold, or None if it doesn't."""
    if not holds:
        return None
    return now if start is None else start


def lasted(start: float | None, seconds: float, now: float) -> bool:
    return start is not None and now - start >= seconds
