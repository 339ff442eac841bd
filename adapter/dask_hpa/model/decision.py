"""What the policy decides for one group, with everything needed to explain it."""

from enum import IntEnum, StrEnum

from msgspec import Struct

from dask_hpa.model.cluster import Group, Subject


class Cause(StrEnum):
    """The named reasons, shared by `explain`, Events and Prometheus. The most pressing come first."""

    INVALID_SETTING = "InvalidSetting"
    PAUSED = "Paused"
    OBSERVING = "Observing"
    STALE_SCHEDULER = "StaleScheduler"
    NO_SCHEDULER = "NoScheduler"
    NEEDS_PROBE = "NeedsProbe"
    CONFLICT = "Conflict"
    NO_HPA = "NoHPA"
    CANNOT_WAKE = "CannotWake"
    QUOTA = "BlockedByQuota"
    CREATE_FAILED = "PodCreationFailed"
    UNSCHEDULABLE = "Unschedulable"
    IMAGE_PULL = "ImagePull"
    NEVER_JOINED = "PodNeverJoined"
    DROPPED = "PodDropped"
    HPA_INACTIVE = "HPAInactive"
    MARKS_STUCK = "MarksStuck"
    COST_CONFLICT = "CostConflict"
    FITS_NO_GROUP = "FitsNoGroup"
    AT_MAXIMUM = "AtMaximum"
    ACTOR = "HeldByActor"
    SHUFFLE = "HeldByShuffle"
    LONG_TASK = "HeldByLongTask"
    DATA = "HeldByData"
    ROLLOUT = "Rollout"
    MARKING = "MarkingVictims"
    RECOVERING = "HoldAfterOutage"
    TOLERANCE = "WithinTolerance"
    WINDOW = "WaitingOutWindow"
    TOO_LATE = "PodsWouldArriveLate"
    STARTING = "PodsStarting"
    NO_DRAIN = "NoDrain"
    UNMAPPED = "UnmappedWorkers"
    AT_MINIMUM = "AtMinimum"
    SIZED_ELSEWHERE = "SizedElsewhere"

    @property
    def is_fault(self) -> bool:
        """Someone should act on it."""
        return self in _FAULTS


_FAULTS = frozenset(
    {
        Cause.INVALID_SETTING,
        Cause.STALE_SCHEDULER,
        Cause.NO_SCHEDULER,
        Cause.NEEDS_PROBE,
        Cause.CONFLICT,
        Cause.NO_HPA,
        Cause.CANNOT_WAKE,
        Cause.QUOTA,
        Cause.CREATE_FAILED,
        Cause.UNSCHEDULABLE,
        Cause.IMAGE_PULL,
        Cause.NEVER_JOINED,
        Cause.DROPPED,
        Cause.HPA_INACTIVE,
        Cause.MARKS_STUCK,
        Cause.COST_CONFLICT,
        Cause.FITS_NO_GROUP,
        Cause.NO_DRAIN,
    }
)


class Reason(Struct, frozen=True, gc=False):
    cause: Cause
    message: str  # A lower-case clause with no full stop. It may quote a tenant's text.


class Tier(IntEnum):
    """A pod's deletion cost. Removable tiers are negative, so an unmarked pod is never the cheapest."""

    ABSENT = -400
    EMPTY = -300
    IDLE = -200
    BUSY = -100
    HELD = 100


class Activity(StrEnum):
    PENDING = "pending"
    STARTING = "starting"
    NEVER_JOINED = "never joined"
    DROPPED = "dropped"
    UNMAPPED = "may run an unmapped worker"
    EMPTY = "idle and empty"
    IDLE = "idle, holds data"
    SHORT_TASKS = "runs short tasks"
    LONG_TASK = "runs a long task"
    SECEDED = "runs a seceded task"
    PINNED = "has tasks pinned to it"
    UNDRAINED = "has work or data, and no drain"
    SHUFFLE = "takes part in a shuffle"
    ACTOR = "hosts an actor"
    DRAINING = "draining"


class PodVerdict(Struct, frozen=True, gc=False):
    name: str
    activity: Activity
    tier: Tier
    cost: int | None  # As Kubernetes has it now.
    tasks: int = 0
    bytes: int = 0


class Counts(Struct, frozen=True, gc=False):
    requested: int = 0
    ready: int = 0
    joined: int = 0
    busy: int = 0
    draining: int = 0


class Share(Struct, frozen=True, gc=False):
    """The arithmetic for one resource shape that this group can run."""

    resources: dict[str, float]
    running: int  # Across the scheduler.
    unstarted: int
    seconds: float  # Estimated work in all of them.
    slots: float  # Needed to clear them in the target duration.
    slots_here: float  # The part that is charged to this group.
    slots_per_pod: int


class PodPatch(Struct, frozen=True, gc=False):
    name: str
    uid: str
    annotations: dict[str, str | None]
    seen_cost: int | None = None  # The pod's cost when this was planned.


class Change(Struct, frozen=True, gc=False):
    at: float
    old: int
    new: int
    why: str


class Decision(Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    uid: str
    scheduler: str
    labels: dict[str, str] = {}
    sized_by: str = ""  # What sets its size, if no HPA can. Nothing is then served.
    subject: Subject | None = None  # None is the Deployment of the group's name.

    # Pods that the work needs now. None is unknown, which is never zero.
    wanted: int | None
    # What the HPA is told: `wanted` after holds. None is served as an error, with `error` as its text.
    served: int | None
    error: str = ""
    # When the scheduler was last read, and until when `served` may be given out.
    read_at: float | None = None
    expires: float = 0.0
    source: str = ""

    reasons: tuple[Reason, ...] = ()  # The most pressing first.
    counts: Counts = Counts()
    shares: tuple[Share, ...] = ()
    for_work: int = 0  # The three candidates for `wanted`; the largest wins.
    for_held: int = 0
    for_data: int = 0
    data_bytes: int = 0
    target_duration: float = 5.0
    startup: float | None = None  # Measured, from a pod's creation to its joining.
    hpa: str = ""
    minimum: int | None = None
    maximum: int | None = None
    window: float | None = None
    window_ends: float | None = None
    pods: tuple[PodVerdict, ...] = ()  # In removal order; draining pods last.
    changes: tuple[Change, ...] = ()  # The last few changes of size, oldest first.

    # What the leader should do, to the Deployment as it was at `version`.
    version: str = ""
    patches: tuple[PodPatch, ...] = ()
    cross_zero_to: int | None = None
    reap: tuple[str, str] | None = None  # A pod's name and UID.

    def is_current(self, now: float) -> bool:
        """Whether the figures that come from the scheduler can be believed."""
        return self.wanted is not None and now <= self.expires

    def is_judged(self, now: float) -> bool:
        """Whether joined and busy pods are known, as they may be where the work can't be sized."""
        return (self.wanted is not None or bool(self.pods)) and now <= self.expires

    @classmethod
    def undecided(cls, group: Group) -> "Decision":
        return cls(
            namespace=group.namespace,
            name=group.name,
            uid=group.uid,
            scheduler=group.scheduler,
            labels=group.labels,
            sized_by=group.sized_by,
            subject=group.subject,
            version=group.version,
            wanted=None,
            served=None,
        )


class Report(Struct, frozen=True):
    """The body of the `dask_group_report` routes."""

    now: float  # The adapter's clock, which the decisions' times are on.
    items: tuple[Decision, ...]
    kind: str = "DaskGroupReportList"
