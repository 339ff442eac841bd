"""Groups and pods as one plan sees them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from dask_hpa import text
from dask_hpa.model.cluster import Group, Pod, PodShape
from dask_hpa.model.reading import Worker
from dask_hpa.model.status import Activity, Counts, Tier
from dask_hpa.policy.inputs import LastingState, Memory, State
from dask_hpa.policy.tuning import LONG_TASK

S = TypeVar("S", bound=State)


@dataclass(slots=True)
class PodView:
    """A pod with its workers."""

    pod: Pod
    workers: Sequence[Worker]
    activity: Activity = Activity.DRAINING
    tier: Tier = Tier.ABSENT
    busy: bool = False
    aside: str = ""  # How far the probe has got with it, if it is set aside.
    blocked: bool = False  # Requested, but not to be counted on.
    stalled: float = 0.0  # The share of its workers' capacity that takes no task.
    ever_joined: bool = False
    absent_since: float | None = None  # It has been Running, and the scheduler has listed no worker of it.


@dataclass(slots=True, eq=False)
class GroupView:
    group: Group
    past: Memory  # Rules read only this, so their order does not matter to what they remember.
    shape: PodShape
    has_drain: bool  # One that works.
    asks: bool  # Its probe empties a pod before a shrink deletes it.
    active: list[PodView] = field(default_factory=list)
    draining: list[PodView] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)
    stalled: float = 0.0
    startup: float | None = None
    needs_probe: bool = False
    yields_to: str = ""  # A group whose pods a quota keeps out. This one then keeps none idle.
    due: float = math.inf  # When it may want more pods although no reading has changed.
    renewed: Memory = field(default_factory=dict)

    def recall(self, kind: type[S]) -> S:
        return cast(S, self.past.get(kind) or kind())

    def remember(self, state: State | None) -> None:
        if state is not None:
            self.renewed[type(state)] = state

    def look_again_at(self, time: float) -> None:
        self.due = min(self.due, time)

    def memory(self) -> Memory:
        lasting: Memory = {
            kind: state for kind, state in self.past.items() if isinstance(state, LastingState)
        }
        return lasting | self.renewed

    @property
    def blocked(self) -> int:
        refused = max(0, self.group.replicas - len(self.active)) if self.group.create_failure else 0
        return refused + sum(pod.blocked for pod in self.active)

    @property
    def usable(self) -> int:
        """Pods that work or soon will."""
        return max(0, self.group.replicas - self.blocked)

    @property
    def most_pods(self) -> int:
        return self.group.hpa.maximum if self.group.hpa and self.scalable else self.group.replicas

    @property
    def minimum(self) -> int | None:
        if (hpa := self.group.hpa) is None:
            return None
        return 0 if self.group.settings.scale_to_zero or hpa.crosses_zero else hpa.minimum

    @property
    def scalable(self) -> bool:
        """A higher number would bring more pods."""
        group, minimum = self.group, self.minimum
        if group.hpa is None or minimum is None or group.frozen or self.needs_probe:
            return False
        return minimum < group.hpa.maximum and (group.replicas > 0 or minimum == 0)

    @property
    def may_hide_a_worker(self) -> bool:
        """A pod has run for long with no worker, while the scheduler lists one of no known pod."""
        return any(each.blocked and each.activity is Activity.UNMAPPED for each in self.active)

    @property
    def woken_by_us(self) -> bool:
        hpa = self.group.hpa
        return hpa is not None and self.group.settings.scale_to_zero and not hpa.crosses_zero

    @property
    def long_task(self) -> float:
        return min(LONG_TASK, self.group.grace / 2)

    @property
    def preference(self) -> tuple[int, bool, int, float]:
        """Groups that sort lower are used first."""
        shape = self.shape
        memory_per_thread = (shape.memory or 0) / (shape.threads or 1)
        return (
            -(self.group.settings.priority or 0),
            shape.accelerated,
            len(shape.resources),
            memory_per_thread,
        )


def named(pods: Sequence[PodView]) -> str:
    first = text.printable(min(each.pod.name for each in pods))
    return f"pod {first}" if len(pods) == 1 else f"{len(pods)} pods, such as {first}"
