"""What a group's pods are used for, and the pod-seconds of each use over the last day and week."""

from operator import add

from msgspec import field

from dask_hpa.model.bounds import Count
from dask_hpa.model.cluster import Group
from dask_hpa.model.status import Activity, PodVerdict, Split, Status, Tier, Time, Use, Used
from dask_hpa.policy.inputs import LearntState
from dask_hpa.reasons import Cause

HOUR, DAY = 3600, 86400
HOURS_KEPT, DAYS_KEPT = 24, 7

# By hours or days since the epoch. One with no pod is absent.
Buckets = dict[Count, Split]

NOTHING: Split = (0, 0, 0, 0, 0, 0)
# A floor with any other cause keeps pods for work that has not come yet.
_FOR_DATA = (Cause.DATA, Cause.STRANDED, Cause.EXPIRY)
_COUNTED, _TAKEN = (*Use, None), (Use.BUSY, Use.WARM, Use.DATA)
_USE_WITHOUT_TASKS = {
    Activity.EMPTY: None,
    Activity.IDLE: None,
    Activity.PENDING: Use.STARTING,
    Activity.STARTING: Use.STARTING,
    Activity.UNMAPPED: Use.UNKNOWN,
    Activity.UNDRAINED: Use.DATA,
    Activity.OWN_CLIENT: Use.DATA,
    Activity.LOCATED: Use.DATA,
    Activity.UNCOPYABLE: Use.DATA,
    Activity.NO_ROOM: Use.DATA,
    Activity.KEPT: Use.WARM,
}


class Usage(LearntState, frozen=True):
    since: Time | None = None  # When counting began.
    hours: Buckets = field(default_factory=dict)
    days: Buckets = field(default_factory=dict)

    def plus(self, seconds: Split, now: float) -> "Usage":
        if not any(seconds):
            return Usage(now) if self.since is None else self
        hours = _added(self.hours, int(now // HOUR), seconds, HOURS_KEPT)
        days = _added(self.days, int(now // DAY), seconds, DAYS_KEPT)
        return Usage(now if self.since is None else self.since, hours, days)

    def merged(self, stored: "Usage", saved: float) -> "Usage":
        """Replicas count the same pods, so of two counts the fuller is taken, and never their sum."""
        since = min((time for time in (self.since, stored.since) if time is not None), default=None)
        hours = _fuller(self.hours, stored.hours, HOURS_KEPT)
        return Usage(since, hours, _fuller(self.days, stored.days, DAYS_KEPT))

    def used(self, now: float) -> Used:
        day, week = _total(self.hours, now / HOUR, HOURS_KEPT), _total(self.days, now / DAY, DAYS_KEPT)
        return Used(now if self.since is None else self.since, day, week)


def _added(buckets: Buckets, index: int, seconds: Split, kept: int) -> Buckets:
    if index not in buckets:  # Whole seconds take half the room.
        buckets = {at: tuple(map(round, split)) for at, split in buckets.items() if 0 <= index - at <= kept}
    return {**buckets, index: tuple(map(add, buckets.get(index, NOTHING), seconds))}


def _fuller(ours: Buckets, theirs: Buckets, kept: int) -> Buckets:
    newest = sorted(ours.keys() | theirs.keys())[-kept - 1 :]
    return {at: max(theirs.get(at, NOTHING), ours.get(at, NOTHING), key=sum) for at in newest}


def _total(buckets: Buckets, now: float, span: int) -> dict[str, float]:
    """The oldest bucket counts by the share of it that lies within the span."""
    shares = {at: min(1.0, max(0.0, at + 1 - (now - span))) for at in buckets if at <= now + 1}
    return {
        use.value: round(sum(share * buckets[at][column] for at, share in shares.items()), 1)
        for column, use in enumerate(Use)
    }


def unknown(pods: float) -> Split:
    return *NOTHING[1:], pods


def pods_by_use(group: Group, status: Status) -> Split:
    """A pod with no node costs nothing. One with nothing to do counts for the floor that keeps it."""
    placed = {pod.name for pod in group.pods if pod.scheduled}
    if not placed or not status.pods:
        return unknown(len(placed))
    uses, taken = dict.fromkeys(_COUNTED, 0), 0
    for pod in status.pods:
        use = _use(pod)
        uses[use] += pod.name in placed
        taken += use in _TAKEN and pod.activity is not Activity.DRAINING
    if spare := uses.pop(None):
        for_data = max((f.pods for f in status.floors if f.cause in _FOR_DATA), default=0)
        for_later = max((f.pods for f in status.floors if f.cause and f.cause not in _FOR_DATA), default=0)
        data = min(spare, max(0, for_data - taken))
        warm = min(spare - data, max(0, for_later - taken - data))
        uses[Use.DATA] += data
        uses[Use.WARM] += warm
        uses[Use.IDLE] += spare - data - warm
    return tuple(uses.values())


def _use(pod: PodVerdict) -> Use | None:
    """None for a pod that could take a task."""
    if pod.tasks:
        return Use.BUSY
    if pod.activity in _USE_WITHOUT_TASKS:
        return _USE_WITHOUT_TASKS[pod.activity]
    if pod.tier >= Tier.BUSY:
        return Use.BUSY
    return Use.DATA if pod.bytes else Use.IDLE
