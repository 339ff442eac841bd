"""Demand must stay low for the HPA's scale-down window. This follows it, to tell when a shrink is due."""

from typing import NamedTuple

from dask_hpa.model.cluster import Hpa
from dask_hpa.policy.inputs import State
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import PERIOD_SLACK, SHORTEST_HOLD


class Recent(State, frozen=True):
    """The pods wanted of late. An outage or a growth begins it anew, with the present size."""

    size: int = -1
    highs: tuple[tuple[float, int], ...] = ()  # Each number with when it was last wanted. They fall.

    def plus(self, pods: int, keep: float, now: float) -> "Recent":
        higher = ((at, high) for at, high in self.highs if high > pods and now - at < keep)
        return Recent(self.size, (*higher, (now, pods)))

    def most_since(self, start: float) -> int:
        return next((high for at, high in self.highs if at > start), self.highs[-1][1])


class Window(NamedTuple):
    held: int  # The pods wanted, with a peak that has only just passed.
    due: int  # As low as the HPA will go by the time that pods could be emptied.
    at_rest: bool  # No pod has been wanted for the whole window.
    ends: float | None  # When the size will fall, if it is to.


def follow_window(view: GroupView, wanted: int) -> Window:
    hpa, replicas, past, now = view.hpa, view.group.replicas, view.recall(Recent), view.now
    window = hpa.down_window if hpa else 0.0
    hold = view.rules.hpa_period * PERIOD_SLACK  # So that the HPA's window sees every peak.
    if view.group.settings.prefer:  # It learns its own gaps.
        hold = min(hold, SHORTEST_HOLD)

    recent = Recent(replicas, past.highs)
    if replicas > past.size:
        recent = recent.plus(replicas, window + hold, now)
    view.remember(recent := recent.plus(wanted, window + hold, now))

    ends = None
    if hpa and not view.group.frozen and max(wanted, hpa.minimum if wanted else view.minimum or 0) < replicas:
        step, held_for = (replicas, hold) if replicas > hpa.minimum else (1, 0)
        served = (min(at + held_for, now) for at, high in recent.highs if high >= step)
        ends = max(served, default=now - window) + window
    # The HPA's last high sample may be a period older than ours.
    notice = view.rules.hpa_period + 2 * view.told.lag
    return Window(
        max(wanted, min(recent.most_since(now - hold), replicas)),
        recent.most_since(now - window + notice),
        not recent.most_since(now - max(hold, window)),
        ends,
    )


def hpas_own_floor(view: GroupView, hpa: Hpa) -> int:
    """The size that the HPA keeps whatever it reads now, since a higher number is still in its window.

    Its minimum does not count: that can be lowered just before it reads.
    """
    since = view.now + view.told.lag - hpa.down_window
    in_window = (value for value, at in view.told.last.items() if at > since)
    return max((0 if hpa.crosses_zero else 1, *in_window))
