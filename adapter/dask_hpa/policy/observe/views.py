"""A scheduler, its groups and their pods as one plan sees them."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from dask_hpa import text
from dask_hpa.model.cluster import Group, Hpa, Pod, PodShape
from dask_hpa.model.reading import Reading, Worker
from dask_hpa.model.status import Activity, Counts, Losses, Tier
from dask_hpa.policy.inputs import LastingState, Memory, Rules, Snapshot, State, Told
from dask_hpa.policy.tuning import LONG_TASK
from dask_hpa.reasons import Reason

S = TypeVar("S", bound=State)


class Clocks(State, frozen=True):
    """For the rules that remember nothing but a time."""

    zeros: dict[Hashable, float] = {}
    deadlines: dict[Hashable, float] = {}


@dataclass(slots=True)
class SchedulerView:
    snapshot: Snapshot
    reading: Reading  # An empty one stands in, unless it is `present`.
    present: bool  # It has been read recently.
    gone: bool  # It has had no pod for so long that it has no work.
    fresh: bool  # It is gone, or the latest reading worked, so a plan may be acted on.
    unbroken_since: float | None  # The start of this run of good readings.
    unmapped: Sequence[Worker]  # Of no known pod.


@dataclass(slots=True)
class PodView:
    pod: Pod
    workers: Sequence[Worker]
    aside: str = ""  # How far the probe has got with it, if it is set aside.
    activity: Activity = Activity.DRAINING
    tier: Tier = Tier.ABSENT
    busy: bool = False
    blocked: bool = False  # Requested, but not to be counted on.
    stalled: float = 0.0  # The share of its workers' capacity that takes no task.
    ever_joined: bool = False
    absent_for: float = 0.0  # It has been Running, and the scheduler has listed no worker of it.


@dataclass(slots=True, eq=False)
class GroupView:
    group: Group
    hpa: Hpa | None
    scheduler: SchedulerView
    rules: Rules
    told: Told
    now: float
    past: Memory  # Rules read only this, so their order does not matter to what they remember.
    clocks: Clocks
    shape: PodShape
    has_drain: bool  # One that works.
    asks: bool  # Its probe empties a pod before a shrink deletes it.
    active: list[PodView] = field(default_factory=list)
    draining: list[PodView] = field(default_factory=list)
    workers: Sequence[Worker] = ()  # Of the active pods.
    counts: Counts = field(default_factory=Counts)
    blocked: int = 0
    stalled: float = 0.0
    startup: float | None = None  # As measured.
    expected_startup: float = 0.0
    needs_probe: bool = False
    watch_lags: bool = False
    losses: Losses | None = None
    news: list[Reason] = field(default_factory=list)  # Of losses, failed drains and tasks that fit no group.
    yields_to: str = ""  # A group whose pods a quota keeps out. This one then keeps none idle.
    due: float = math.inf  # When it may want more pods although no reading has changed.
    renewed: Memory = field(default_factory=dict)

    def recall(self, kind: type[S]) -> S:
        return cast(S, self.past.get(kind) or kind())

    def remember(self, state: State) -> None:
        self.renewed[type(state)] = state

    def memory(self) -> Memory:
        lasting = {kind: state for kind, state in self.past.items() if isinstance(state, LastingState)}
        return {**lasting, **self.renewed, Clocks: self.clocks}

    def timer(self, name: Hashable, allowed: float = 0.0) -> float:
        """The seconds for which it was asked for or happened `lately`, less those that were `allowed`."""
        zero = self.clocks.zeros[name] = self.recall(Clocks).zeros.get(name, self.now + allowed)
        return self.now - zero

    def lately(self, name: Hashable, happens: bool = False, lasts: float = 0.0) -> bool:
        """Whether it happens now, or did in an earlier plan and still `lasts`."""
        if happens:
            self.clocks.deadlines[name] = self.now + lasts
        return name in self.clocks.deadlines

    def look_again_at(self, time: float) -> None:
        if time > self.now:
            self.due = min(self.due, time)

    @property
    def can_be_sized(self) -> bool:
        return not (self.needs_probe or self.watch_lags or self.group.problem)

    @property
    def usable(self) -> int:
        """Pods that work or soon will."""
        return max(0, self.group.replicas - self.blocked)

    @property
    def most_pods(self) -> int:
        return self.hpa.maximum if self.hpa and self.scalable else self.group.replicas

    @property
    def minimum(self) -> int | None:
        if self.hpa is None:
            return None
        return 0 if self.group.settings.scale_to_zero or self.hpa.crosses_zero else self.hpa.minimum

    @property
    def scalable(self) -> bool:
        """A higher number would bring more pods."""
        if self.hpa is None or self.group.frozen or self.needs_probe:
            return False
        minimum = self.minimum or 0
        return minimum < self.hpa.maximum and (self.group.replicas > 0 or minimum == 0)

    @property
    def may_hide_a_worker(self) -> bool:
        """A pod has run for long with no worker, while the scheduler lists one of no known pod."""
        return any(each.blocked and each.activity is Activity.UNMAPPED for each in self.active)

    @property
    def woken_by_us(self) -> bool:
        return self.hpa is not None and self.group.settings.scale_to_zero and not self.hpa.crosses_zero

    @property
    def long_task(self) -> float:
        return min(LONG_TASK, self.group.grace / 2)

    @property
    def preference(self) -> tuple[int, bool, int, float]:
        """Groups that sort lower are used first."""
        shape, priority = self.shape, self.group.settings.priority or 0
        return -priority, shape.accelerated, len(shape.resources), (shape.memory or 0) / (shape.threads or 1)

    def tolerates(self, pods: int) -> bool:
        """The HPA ignores a small difference between the number and the size."""
        if self.hpa is None or self.group.replicas in (0, pods):
            return False
        return 1 - self.hpa.down_tolerance <= pods / self.group.replicas <= 1 + self.hpa.up_tolerance

    def to_ask_for(self, pods: int) -> int:
        """The number that makes the HPA give `pods`, or its maximum."""
        pods, replicas = min(pods, self.most_pods), self.group.replicas
        if self.hpa and pods > replicas and self.tolerates(pods):
            return math.floor(replicas * (1 + self.hpa.up_tolerance) + 1e-9) + 1
        return pods


def named(pods: Sequence[PodView]) -> str:
    first = text.printable(min(each.pod.name for each in pods))
    return f"pod {first}" if len(pods) == 1 else f"{len(pods)} pods, such as {first}"
