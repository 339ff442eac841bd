"""From the pods wanted to the number that is served, by way of the pods that are to go.

Each replica of the adapter guards its own number. Before it serves a lower one, it takes a lock at the
probe, which keeps the group's emptied pods aside. It lets go once no such number can still be acted on.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from dask_hpa.model.cluster import Hpa
from dask_hpa.model.status import Tier
from dask_hpa.policy.inputs import State
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.shrink.order import best_order, deletable, in_rollout, is_on_its_way_out
from dask_hpa.policy.shrink.window import Window, follow_window, hpas_own_floor

LOWERED = "the leader has set a lower size itself"


class Locking(State, frozen=True):
    turn: int | None = None  # Every plan has asked for the lock since the reading of this turn.


class Shrink(NamedTuple):
    window: Window
    size: int  # That the group is about to get, if its pods can be emptied.
    chosen: list[PodView]
    emptied: list[PodView]  # Those of them that may be deleted, once they are marked.
    safe: int  # The least size at which only such pods are deleted.
    served: int


def shrink(view: GroupView, wanted: int, neighbours: Sequence[GroupView]) -> Shrink:
    hpa, replicas, window = view.hpa, view.group.replicas, follow_window(view, wanted)
    if view.group.frozen or hpa is None:
        return Shrink(window, replicas, [], [], replicas, replicas if view.group.frozen else window.held)

    size = _next_size(view, hpa, window)
    chosen = _chosen(view, size, window, neighbours)
    emptied = [each for each in chosen if _is_emptied(view, each)]
    asking = bool(chosen) and not any(each.aside == "recalled" for each in view.active)
    locked = not view.asks or (asking and _lock(view))
    going = {each.pod.uid for each in emptied if locked or not each.pod.scheduled}
    safe = len(view.active)
    if going:
        safe -= deletable(view.active, lambda each: each.pod.uid in going)
    if safe > replicas or (in_rollout(view) and (safe or not going)):
        safe = replicas
    served = window.held if safe <= hpas_own_floor(view, hpa) else max(window.held, safe)
    return Shrink(window, size, chosen, emptied, safe, served)


def needs_lock(view: GroupView) -> bool:
    """A lower number is about to be served, or one that was may yet delete pods."""
    hpa, replicas, told, now = view.hpa, view.group.replicas, view.told, view.now
    if Locking in view.renewed or view.lately(LOWERED):
        return True
    if hpa is None or not any(each.aside for each in view.active):
        return False
    lowest = min((value for value, at in told.last.items() if now - at < told.lag), default=replicas)
    return len(view.active) > replicas or max(lowest, hpas_own_floor(view, hpa)) < replicas


def _chosen(view: GroupView, size: int, window: Window, neighbours: Sequence[GroupView]) -> list[PodView]:
    shrinks = view.scheduler.reading.shrinks
    if size >= view.group.replicas or (shrinks and (shrinks.restarting or shrinks.missing)):
        return []
    if in_rollout(view):
        unused = not window.held and all(each.tier <= Tier.EMPTY for each in view.active)
        return list(view.active) if unused else []
    order = best_order(view, neighbours)[: max(0, len(view.active) - size)]
    # The ReplicaSet would come to a held pod first if that is not Ready, so none after it can go.
    return list(takewhile(lambda each: each.tier is not Tier.HELD, order))


def _next_size(view: GroupView, hpa: Hpa, window: Window) -> int:
    """The size that the group is about to get. No pod is set aside for a shrink that would not come."""
    replicas = view.group.replicas
    if view.woken_by_us and window.at_rest and replicas <= hpa.minimum:
        return 0
    if not hpa.may_shrink:
        return replicas
    if view.yields_to:
        return 0 if view.woken_by_us and not window.held else max(window.held, hpa.minimum, 1)
    # Pods that took long to empty stay aside, although the HPA's window has begun again meanwhile.
    staying = replicas - sum(is_on_its_way_out(view, each) for each in view.active)
    size = max(window.held, min(window.due, staying), 0 if hpa.crosses_zero else hpa.minimum)
    return size if hpa.active and not view.tolerates(size) else replicas


def _is_emptied(view: GroupView, each: PodView) -> bool:
    """Where the probe can't be asked, the drain must empty the pod after its deletion."""
    if not view.asks or not each.pod.scheduled:
        return True
    return each.aside == "empty" and all(worker.aside for worker in each.workers)


def _lock(view: GroupView) -> bool:
    """Asks for the lock. Returns whether it is held, by a reading that no release has followed."""
    reading, since = view.scheduler.reading, view.recall(Locking).turn
    assert reading.shrinks
    view.remember(Locking(reading.waits.turn if since is None else since))
    unbroken = since is not None and reading.waits.turn > since and view.scheduler.fresh
    return unbroken and view.rules.replica in reading.shrinks.locks.get(view.group.uid, ())
