"""What Kubernetes says about a worker group. Times are on `clock.now()`."""

from typing import Literal, NamedTuple

from msgspec import Struct

Preference = Literal["cost", "balance", "speed"]


class PodShape(Struct, frozen=True):
    """One pod's workers. None means that the template does not tell."""

    processes: int | None = 1
    threads: int | None = None  # For each process, as `--nthreads`.
    memory: int | None = None  # Bytes for each process, as `--memory-limit`.
    resources: dict[str, float] = {}  # For each process, as `--resources`.
    accelerated: bool = False  # The pod takes a GPU or the like.


class Period(Struct, frozen=True):
    """One entry of a schedule."""

    start: str  # A cron expression, as is `end`.
    end: str
    timezone: str
    pods: int


class WarmUp(Struct, frozen=True):
    pods: int
    until: float


class Settings(Struct, frozen=True):
    """The Deployment's `dask-hpa/*` annotations, other than its shape."""

    target_duration: float = 5.0
    priority: int | None = None  # Higher is used first. Any value lets other groups' work spill here.
    scale_to_zero: bool = False
    paused: bool = False
    observe: bool = False
    protect_busy: bool = False
    prefer: Preference | None = None  # With none, only the target duration and the HPA's window count.
    has_target: bool = False  # The target duration was given, so it sizes the work whatever is preferred.
    price: float | None = None  # Of one pod for an hour.
    schedule: tuple[Period, ...] = ()
    warm: WarmUp | None = None


class Lifetime(Struct, frozen=True):
    """`--lifetime`, after which a worker ends itself."""

    seconds: float
    stagger: float = 0.0


class Problem(NamedTuple):
    finding: str
    cure: str


class Crash(Struct, frozen=True, gc=False):
    container: str
    how: str


class HookFailure(Struct, frozen=True, gc=False):
    pod: str
    at: float
    word: str = ""  # What the drain said of it. Kubernetes' Event says nothing.


class Pod(Struct, frozen=True, gc=False):
    name: str
    uid: str
    created: float
    owner: str = ""  # The UID of its controller.
    phase: str = "Running"
    scheduled: bool = True
    ready_since: float | None = None
    terminating: bool = False
    ip: str = ""
    worker_name: str = ""  # A literal DASK_WORKER_NAME.
    unschedulable: str = ""  # The Kubernetes scheduler's message. Empty while the pod is gated.
    gates: tuple[str, ...] = ()  # Its scheduling gates, such as Kueue's. It waits in their queues.
    waiting: str = ""  # Why a container waits, such as ImagePullBackOff.
    cost: int | None = None
    our_cost: int | None = None
    protected: tuple[str, ...] = ()  # The protections that we set.
    others_protections: tuple[str, ...] = ()  # The protection keys that someone else set.
    crash: Crash | None = None
    node: str = ""  # Its node's name.
    node_leaving: bool = False
    other_ips: tuple[str, ...] = ()  # A dual-stack pod's further addresses.
    node_ordered: bool = False  # A node autoscaler has said that it is adding a node for it.


class Hpa(Struct, frozen=True):
    name: str
    minimum: int
    maximum: int
    down_window: float = 300.0
    up_tolerance: float = 0.1
    down_tolerance: float = 0.1
    active: bool = True  # Its ScalingActive condition.
    message: str = ""  # Why it is not active.
    crosses_zero: bool = False  # KEDA or `minReplicas: 0` takes this group to zero and back.
    may_shrink: bool = True  # Its `behavior` has not disabled that.


class SchedulerKey(Struct, frozen=True, order=True):
    namespace: str
    service: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.service}"


class Subject(Struct, frozen=True):
    """The object, in its group's namespace and with its UID, that stands for a group."""

    api_version: str
    kind: str
    name: str


class Group(Struct, frozen=True):
    namespace: str
    name: str
    uid: str
    scheduler: str  # The Service's name.
    replicas: int
    shape: PodShape = PodShape()
    stated: tuple[str, ...] = ()  # The fields of `shape` that annotations set.
    settings: Settings = Settings()
    pods: tuple[Pod, ...] = ()
    hpas: tuple[Hpa, ...] = ()
    labels: dict[str, str] = {}
    version: str = ""  # Its resourceVersion.
    status_replicas: int = 0
    has_drain: bool = True
    grace: float = 600.0
    problem: Problem | None = None  # Why its settings can't be used; the group then holds.
    conflict: Problem | None = None  # Another controller that scales the same workers.
    create_failure: str = ""  # Why the ReplicaSet can't make pods, such as a quota.
    sized_by: str = ""  # What sets its size, if no HPA can. Its pods are then only judged and reaped.
    subject: Subject | None = None  # None is the Deployment of the group's name.
    may_reap: bool = True  # Whether its platform lets the adapter delete its dropped pods.
    attached_as: str = ""  # What `attach` is given for it, if not its Deployment.
    scaled_by: str = ""  # The field manager that last set its replicas.
    template: str = ""  # The UID of the ReplicaSet that has its present pod template.
    hook_failures: tuple[HookFailure, ...] = ()  # Of that ReplicaSet's pods.
    draining_containers: tuple[str, ...] = ()  # Those that have the drain.
    owners: tuple[tuple[str, str], ...] = ()  # Their kinds and names.
    lifetime: Lifetime | None = None
    drift: Problem | None = None  # What its platform declares, and its pods don't yet have.
    created: float = 0.0
    sees_nodes: bool = True  # False if the adapter can't watch nodes, so `node_leaving` is never set.
    ignored: tuple[Problem, ...] = ()  # Bad settings that don't bear on the size. The group scales on.

    @property
    def target(self) -> str:
        return self.attached_as or f"deployment/{self.name}"

    @property
    def hpa(self) -> Hpa | None:
        return self.hpas[0] if len(self.hpas) == 1 else None

    @property
    def frozen(self) -> bool:
        """Nothing of this group may be changed."""
        return self.settings.paused or self.settings.observe or bool(self.problem)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"
