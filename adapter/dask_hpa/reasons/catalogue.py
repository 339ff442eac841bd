"""The named causes, shared by `explain`, `doctor`, Events and Prometheus. The most pressing come first."""

from enum import Enum, StrEnum, auto
from typing import Self


class Level(Enum):
    FAULT = auto()  # Someone should act on it.
    WARNING = auto()  # `doctor` mentions it.
    NOTE = auto()


class Role(Enum):
    """How a cause bears on the size, which decides when it is the answer that `explain` gives."""

    SHORTFALL = auto()  # Pods are requested, and do no work.
    STANDSTILL = auto()  # The size does not follow the work.
    DELAY = auto()  # The size follows later, in either direction.
    SHRINK_DELAY = auto()
    HOLDER = auto()  # It keeps single pods. Its summary is a noun.
    OTHER = auto()


FAULT, WARNING, NOTE = Level
SHORTFALL, STANDSTILL, DELAY, SHRINK_DELAY, HOLDER, OTHER = Role


class Cause(StrEnum):
    """Each has its public name, a level, a role, a summary and a cure.

    A summary completes "it has 3 pods because", and quotes no tenant's text. A cure here is the general one;
    a `Reason` may bring a more exact one.
    """

    level: Level
    role: Role
    summary: str
    cure: str

    def __new__(
        cls, name: str, level: Level = NOTE, role: Role = OTHER, summary: str = "", cure: str = ""
    ) -> Self:
        cause = str.__new__(cls, name)
        cause._value_, cause.level, cause.role, cause.summary, cause.cure = name, level, role, summary, cure
        return cause

    @classmethod
    def _missing_(cls, value: object) -> Self:
        """A newer adapter's cause is shown by its name and its message."""
        cause = str.__new__(cls, value)
        cause._name_ = cause._value_ = str(value)
        cause.level, cause.role, cause.summary, cause.cure = NOTE, OTHER, "", ""
        return cause

    @property
    def is_fault(self) -> bool:
        return self.level is FAULT

    # fmt: off
    INVALID_SETTING = ("InvalidSetting", FAULT, STANDSTILL, "a setting is wrong, so the size is held",
        "correct the setting")
    PAUSED = ("Paused", WARNING, STANDSTILL, "scaling is paused")
    OBSERVING = ("Observing", WARNING, STANDSTILL, "it is only observed, not scaled")
    STALE_SCHEDULER = ("StaleScheduler", FAULT, STANDSTILL,
        "its scheduler can't be read, so the size is held",
        "check that the Service selects one Running scheduler, and that network policies let the adapter "
        "reach its dashboard port")
    WATCH_BEHIND = ("AdapterBehind", FAULT, STANDSTILL,
        "the adapter's view of Kubernetes is behind, so the size is held",
        "if it lasts, read the adapter's log and check the Kubernetes API server")
    SCHEDULER_STARTING = ("SchedulerStarting", WARNING, STANDSTILL,
        "its scheduler is starting, so the size is held", "ask again once the scheduler has started")
    NO_SCHEDULER = ("NoScheduler", FAULT, STANDSTILL, "its scheduler is gone",
        "start the scheduler, or correct the Service's selector")
    NEEDS_PROBE = ("NeedsProbe", FAULT, STANDSTILL, "it can't be sized without the probe")
    CONFLICT = ("Conflict", FAULT, STANDSTILL, "more than one controller scales it")
    NO_HPA = ("NoHPA", FAULT, STANDSTILL, "no HPA scales it")
    CANNOT_WAKE = ("CannotWake", FAULT, STANDSTILL, "it was set to 0, which an HPA never leaves")
    DRAIN_FAILED = ("DrainFailed", FAULT, OTHER, "its drain failed, so pods with work or data are kept")
    QUOTA = ("BlockedByQuota", FAULT, SHORTFALL, "a quota blocks new pods", "raise the quota, or lower --max")
    CREATE_FAILED = ("PodCreationFailed", FAULT, SHORTFALL, "Kubernetes refuses to create pods",
        "correct the pod template")
    UNSCHEDULABLE = ("Unschedulable", FAULT, SHORTFALL, "Kubernetes finds no node for new pods",
        "add nodes that fit, or ask for less in the pod template")
    IMAGE_PULL = ("ImagePull", FAULT, SHORTFALL, "the image can't be pulled",
        "correct the image's name or its pull secret")
    CRASH_LOOP = ("CrashLoop", FAULT, SHORTFALL, "a container keeps crashing")
    NEVER_JOINED = ("PodNeverJoined", FAULT, SHORTFALL, "a running pod never joined the scheduler",
        "read the pods' logs, and check the scheduler address that they dial")
    DROPPED = ("PodDropped", FAULT, SHORTFALL, "the scheduler has dropped a running pod",
        "delete those pods so that they are replaced, or turn on the reaper")
    QUEUED = ("Queued", NOTE, SHORTFALL, "new pods wait in a queue")
    HPA_INACTIVE = ("HPAInactive", FAULT, DELAY, "the HPA is not scaling", "see `kubectl describe hpa`")
    MARKS_STUCK = ("MarksStuck", FAULT, SHRINK_DELAY, "a shrink would remove a busy pod")
    PROBE_INCOMPLETE = ("ProbeIncomplete", FAULT, SHRINK_DELAY, "the probe can't tell which pods may go",
        "upgrade dask-hpa and attach again, or run an earlier Dask; the scheduler's log has the error")
    COST_CONFLICT = ("CostConflict", FAULT, OTHER, "something else sets deletion costs")
    FITS_NO_GROUP = ("FitsNoGroup", FAULT, OTHER, "the waiting tasks fit no group",
        "attach a group that has those resources, or correct the tasks")
    IGNORED_SETTING = ("IgnoredSetting", FAULT, OTHER, "a wrong setting is ignored")
    WORK_LOST = ("WorkLost", WARNING, OTHER, "a worker left with tasks or results",
        "look for an out-of-memory kill, a lost node or a worker's --lifetime with `kubectl get events`")
    DRIFT = ("SpecDrift", WARNING, OTHER, "its pods differ from what the Dask operator's objects declare")
    WORKER_PAUSED = ("WorkerPaused", WARNING, OTHER, "a worker is paused by its memory",
        "give workers more memory, or have tasks keep less of it between them")
    WORKER_RETIRING = ("WorkerRetiring", WARNING, OTHER, "a worker is leaving a pod that stays",
        "look for a failed liveness probe with `kubectl describe pod`")
    NO_STEALING = ("TasksCannotMove", WARNING, OTHER, "tasks can't move to new workers",
        "turn on distributed.scheduler.work-stealing, or unset DASK_HPA_REBALANCE on the scheduler")
    CANCELLED_TASK = ("CancelledTaskRunning", NOTE, OTHER, "a cancelled task still holds a thread")
    AT_MAXIMUM = ("AtMaximum", NOTE, OTHER, "that is its maximum")
    ACTOR = ("HeldByActor", NOTE, HOLDER, "an actor")
    SHUFFLE = ("HeldByShuffle", NOTE, HOLDER, "a shuffle")
    KEPT = ("HeldByRequest", NOTE, HOLDER, "a client's request")
    LONG_TASK = ("HeldByLongTask", NOTE, HOLDER, "a long task")
    RESULT = ("HeldByResult", NOTE, HOLDER, "a result that must stay where it is")
    DATA = ("HeldByData", NOTE, OTHER, "results need the memory")
    STRANDED = ("DataNeedsRecipient", NOTE, OTHER, "a leaving worker's results need a pod to go to")
    EXPIRY = ("WorkerExpiring", NOTE, OTHER, "results need a pod that outlives their worker's --lifetime")
    REQUESTED = ("Requested", NOTE, OTHER, "a client has asked for them")
    CLIENT_WAITING = ("ClientWaiting", NOTE, OTHER, "a client waits for workers, or keeps polling them")
    WARMED = ("WarmedUp", NOTE, OTHER, "`dask-hpa warm` has asked for them")
    SCHEDULED = ("Scheduled", NOTE, OTHER, "its schedule asks for them")
    NEXT_PERIOD = ("ScheduledLater", NOTE, OTHER, "its schedule asks for pods later")
    SHUFFLE_WAITING = ("ShuffleWaiting", NOTE, OTHER, "a shuffle waits for pods that are on their way")
    COMING = ("WorkComing", NOTE, OTHER, "waiting tasks are expected to be runnable soon")
    WARM = ("KeptWarm", NOTE, OTHER, "it keeps pods warm for the next job")
    EXPECTED = ("JobExpected", NOTE, OTHER, "a job that comes at regular times is expected")
    FALLBACK = ("StandingIn", NOTE, OTHER, "it takes the work of a group that can't get pods")
    GIVING_WAY = ("GivingWay", NOTE, OTHER, "its idle pods give way to another group under a quota")
    QUOTA_SHARED = ("QuotaShared", NOTE, OTHER, "other groups use the quota")
    ROLLOUT = ("Rollout", NOTE, SHRINK_DELAY, "the size is held during a rollout")
    MARKING = ("MarkingVictims", NOTE, SHRINK_DELAY, "the pods to remove are not yet marked")
    EMPTYING = ("EmptyingPods", NOTE, SHRINK_DELAY, "the pods to remove are being emptied")
    RESTARTING = ("WorkersRestarting", NOTE, SHRINK_DELAY, "a client is restarting workers")
    TOLERANCE = ("WithinTolerance", NOTE, DELAY, "the HPA ignores so small a difference")
    WINDOW = ("WaitingOutWindow", NOTE, OTHER, "the scale-down window has yet to end")
    TOO_LATE = ("PodsWouldArriveLate", NOTE, OTHER, "more would join only after the work is done")
    NOT_WORTH = ("MorePodsWouldNotPay", NOTE, OTHER, "more would cost more than the wait they save")
    STARTING = ("PodsStarting", NOTE, OTHER, "pods are starting")
    NO_DRAIN = ("NoDrain", FAULT, OTHER, "pods with work or data and no drain hook are kept")
    UNMAPPED = ("UnmappedWorkers", NOTE, OTHER, "a busy worker can't be matched to its pod")
    AT_MINIMUM = ("AtMinimum", NOTE, OTHER, "that is its minimum")
    SIZED_ELSEWHERE = ("SizedElsewhere", NOTE, OTHER, "something else sets its size")
    DETACHED = ("Detached", NOTE, STANDSTILL, "it was detached or deleted")
    # fmt: on
