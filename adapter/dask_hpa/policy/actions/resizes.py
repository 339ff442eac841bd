"""Choose among the few sizes that the adapter sets itself. At most one is set after a plan."""

from typing import NamedTuple

from dask_hpa.model.decision import Resize
from dask_hpa.policy.actions import quota, zero
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.inputs import State
from dask_hpa.policy.observe.views import GroupView


class OwnSize(NamedTuple):
    resize: Resize | None
    cross_zero_to: int | None
    states: tuple[State | None, ...]


def choose_size(
    view: GroupView,
    wanted: int,
    served: int,
    unwanted: zero.Unwanted,
    yielding: quota.Yielding | None,
    allocation: Allocation,
) -> OwnSize:
    """`yielding` is given only once the pods are marked, or the wrong ones would go."""
    resize, refused = quota.ask_again(view, allocation)
    rest_of_wake, asleep = zero.finish_waking(view, wanted, allocation.now)
    if yielding and not resize:
        resize = quota.give_way(view, yielding, served, allocation.now)
    if not resize and not refused:
        resize = rest_of_wake
    settled = not resize and not (refused and refused.lowered)
    crossing = zero.cross_zero(view, wanted, served, unwanted, allocation.now) if settled else None
    return OwnSize(resize, crossing, (refused, asleep))
