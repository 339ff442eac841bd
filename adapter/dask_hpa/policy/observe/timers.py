"""How long something has been so, for the rules that need to remember nothing else."""

from collections.abc import Hashable

from dask_hpa.policy.inputs import State
from dask_hpa.policy.observe.views import GroupView


class Timers(State, frozen=True):
    zeros: dict[Hashable, float] = {}


def timer(view: GroupView, name: Hashable, now: float, allowed: float = 0.0) -> float:
    """The seconds for which every plan has asked for this timer, less those that the first one `allowed`."""
    zero = view.recall(Timers).zeros.get(name, now + allowed)
    running = view.renewed.get(Timers)
    view.remember(Timers((running.zeros if isinstance(running, Timers) else {}) | {name: zero}))
    return now - zero
