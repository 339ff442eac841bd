"""What is shown of one group, with everything needed to explain its size."""

from enum import IntEnum, StrEnum
from typing import Annotated, Self

from msgspec import Meta, Struct

from dask_hpa.model.bounds import Amount, Count, Seconds, Serial, Text
from dask_hpa.model.cluster import Group, Subject
from dask_hpa.reasons import Cause, Reason


class Tier(IntEnum):
    """How dear a pod is to remove. A held one is never chosen."""

    ABSENT = -400
    EMPTY = -300
    IDLE = -200
    BUSY = -100
    HELD = 100

    @classmethod
    def _missing_(cls, value: object) -> "Tier":
        """A newer adapter's tier is read as the nearest one."""
        return cls.HELD if isinstance(value, int) and value > 0 else cls.BUSY


class Activity(StrEnum):
    """What a pod is doing. The later in this list, the dearer it is to remove."""

    tier: Tier

    def __new__(cls, words: str, tier: Tier = Tier.HELD) -> Self:
        activity = str.__new__(cls, words)
        activity._value_, activity.tier = words, tier
        return activity

    PENDING = "pending", Tier.ABSENT
    STARTING = "starting", Tier.ABSENT
    NEVER_JOINED = "never joined", Tier.ABSENT
    DROPPED = "dropped", Tier.ABSENT
    DRAINING = "draining", Tier.ABSENT
    CRASHING = "keeps crashing", Tier.ABSENT
    PAUSED = "paused by its memory", Tier.ABSENT
    CANCELLED = "runs a cancelled task", Tier.ABSENT
    EMPTY = "idle and empty", Tier.EMPTY
    IDLE = "idle, holds data", Tier.IDLE
    UNMAPPED = "may run an unmapped worker", Tier.BUSY
    SHORT_TASKS = "runs short tasks", Tier.BUSY
    LONG_TASK = "runs a long task", Tier.HELD
    SECEDED = "runs a seceded task", Tier.HELD
    PINNED = "has tasks pinned to it", Tier.HELD
    NO_ROOM = "holds results that fit nowhere else", Tier.HELD
    UNCOPYABLE = "holds a result that can't be copied", Tier.HELD
    LOCATED = "holds results that a client has located", Tier.HELD
    OWN_CLIENT = "its worker's client wants results", Tier.HELD
    UNDRAINED = "has work or data, and no drain", Tier.HELD
    KEPT = "a client has requested it", Tier.HELD
    SHUFFLE = "takes part in a shuffle", Tier.HELD
    ACTOR = "hosts an actor", Tier.HELD

    @classmethod
    def _missing_(cls, value: object) -> Self:
        """A newer adapter's activity is shown as it is worded."""
        activity = str.__new__(cls, value)
        activity._name_ = activity._value_ = str(value)
        return activity


class PodVerdict(Struct, frozen=True, gc=False):
    name: str
    activity: Activity
    tier: Tier
    cost: int | None  # As Kubernetes has it now.
    tasks: int = 0
    bytes: int = 0
    aside: bool = False  # It is to go, so it gets no task.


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


class Change(Struct, frozen=True, gc=False):
    at: float
    old: int
    new: int
    why: str


class Floor(Struct, frozen=True, gc=False):
    """A number of pods that the group should not go below."""

    name: str
    pods: int
    purpose: str  # It follows the number: "3 for tasks".
    sentence: str  # A lower-case clause that stands alone.
    cause: Cause | None = None  # Given as a reason while this floor decides the size.


class Losses(Struct, frozen=True, gc=False):
    """What the group's workers took with them when they left, for whatever reason."""

    since: float
    tasks: int = 0  # Interrupted.
    results: int = 0  # That had no other copy.


class Use(StrEnum):
    """What a pod's time goes to. The order is part of the stored format."""

    BUSY = "busy"
    STARTING = "starting"
    WARM = "warm"
    DATA = "data"
    IDLE = "idle"
    UNKNOWN = "unknown"  # Its scheduler could not be read.


Split = Annotated[tuple[Amount, ...], Meta(min_length=len(Use), max_length=len(Use))]  # One for each use.
Time = Seconds  # Since the epoch.


class Used(Struct, frozen=True):
    """Pod-seconds by `Use`."""

    since: float  # When counting began.
    day: dict[str, float]
    week: dict[str, float]
    recent: dict[str, float] = {}  # In the stretch that was asked for,
    recent_since: float | None = None  # which begins here, or later if the history does.


class Step(Struct, frozen=True, gc=False, array_like=True):
    """How a group stood from `at` until the next step. Its fields are stored by their order."""

    at: Time
    size: Count  # Pods requested.
    wanted: Serial | None
    joined: Count
    uses: Split  # The mean number of pods in each.
    why: Text = ""  # The cause, if the size changed.
    short: Cause | None = None  # What kept it from the pods that it wanted, or kept that number unknown.
    tasks: Serial = 0  # Interrupted, by workers that left.
    results: Serial = 0  # Lost with them.
    # To save room, an old step may stand for several changes. `size` is then the last one's, and `why` is
    # the cause of the peak.
    folded: Count = 0
    peak: Count = 0


class Status(Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    uid: str
    scheduler: str
    labels: dict[str, str] = {}
    sized_by: str = ""  # What sets its size, if no HPA can. Nothing is then served.
    subject: Subject | None = None  # None is the Deployment of the group's name.
    created: float = 0.0  # 0 is unknown.

    # Pods that the work needs now. None is unknown, which is never zero.
    wanted: int | None
    # What the HPA is told: `wanted` after holds. None is served as an error, with `error` as its text.
    served: int | None
    error: str = ""
    # When the scheduler was last read, and until when `served` may be given out.
    read_at: float | None = None
    expires: float = 0.0
    source: str = ""
    asks: bool = False  # Its probe empties a pod before a shrink deletes it.
    abilities: tuple[str, ...] = ()  # The probe's parts that are active.

    reasons: tuple[Reason, ...] = ()  # The most pressing first.
    counts: Counts = Counts()
    shares: tuple[Share, ...] = ()
    floors: tuple[Floor, ...] = ()  # `wanted` is the largest.
    data_bytes: int = 0
    target_duration: float = 5.0
    startup: float | None = None  # Measured, from a pod's creation to its joining.
    hpa: str = ""
    minimum: int | None = None
    maximum: int | None = None
    window: float | None = None
    window_ends: float | None = None
    pods: tuple[PodVerdict, ...] = ()  # In removal order; draining pods last.
    changes: tuple[Change, ...] = ()  # The last few changes of size, oldest first. Only beside `used`.
    history: tuple[Step, ...] = ()  # Oldest first. Only in a report that was asked for it.
    losses: Losses | None = None  # None if the scheduler does not count them.
    price: float | None = None  # Of one pod for an hour.
    used: Used | None = None  # Only in a report that has the pods too.

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def has_metric(self) -> bool:
        """False for a group that its platform sizes. No pod of it is marked, and nothing is served."""
        return not self.sized_by

    def floor(self, name: str) -> Floor:
        """`work` and `held` are there whenever `wanted` is known."""
        return next(floor for floor in self.floors if floor.name == name)

    def has(self, cause: Cause) -> bool:
        return any(reason.cause is cause for reason in self.reasons)

    def is_current(self, now: float) -> bool:
        """Whether the figures that come from the scheduler can be believed."""
        return self.wanted is not None and now <= self.expires

    def is_judged(self, now: float) -> bool:
        """Whether joined and busy pods are known, as they may be where the work can't be sized."""
        return (self.wanted is not None or bool(self.pods)) and now <= self.expires

    @classmethod
    def undecided(cls, group: Group) -> Self:
        return cls(
            namespace=group.namespace,
            name=group.name,
            uid=group.uid,
            scheduler=group.scheduler,
            labels=group.labels,
            sized_by=group.sized_by,
            subject=group.subject,
            created=group.created,
            price=group.settings.price,
            wanted=None,
            served=None,
        )


class Report(Struct, frozen=True):
    """The body of the `dask_group_report` routes."""

    now: float  # The adapter's clock, which the statuses' times are on.
    items: tuple[Status, ...]
    kind: str = "DaskGroupReportList"
    former: tuple[Status, ...] = ()  # Groups that were detached or deleted. Only on request.
