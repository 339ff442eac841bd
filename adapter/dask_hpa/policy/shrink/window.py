"""Follow the HPA's scale-down window, to tell when it will shrink the group."""

from typing import NamedTuple

from dask_hpa.policy.explain.changes import Published, has_grown
from dask_hpa.policy.holds.step import Highs, record
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView


class Recommendations(LastingState, frozen=True):
    highs: Highs = ()


class Window(NamedTuple):
    shrink_to: int | None = None  # Where the HPA is heading, if that is down.
    ends: float | None = None
    state: Recommendations | None = None


def follow_window(view: GroupView, wanted: int, served: int, zero_since: float | None, now: float) -> Window:
    hpa, replicas = view.group.hpa, view.group.replicas
    if hpa is None:
        return Window()
    restarted = view.recall(Published).served is None or has_grown(view)
    sample = replicas if restarted else min(served, replicas)
    state = Recommendations(record(view.recall(Recommendations).highs, sample, hpa.down_window, now))
    if (lowest := max(wanted, hpa.minimum, 1)) < replicas:
        last_high = max((at for at, high in state.highs if high >= replicas), default=None)
        return Window(lowest, now if last_high is None else last_high + hpa.down_window, state)
    if replicas and view.minimum == 0 and zero_since is not None:
        return Window(None, zero_since + hpa.down_window, state)
    return Window(None, None, state)
