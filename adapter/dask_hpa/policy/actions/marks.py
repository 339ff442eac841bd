"""The deletion costs that put the right pods first, in as few writes as will do."""

from msgspec import Struct

from dask_hpa.model.status import Tier
from dask_hpa.policy.explain.changes import has_grown
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.order import is_contested, is_useless, real_order

REMARK_AFTER = 10.0
MARKS_PER_FALL = 2
NEW_FALL_AFTER = 900.0


class Mark(Struct, frozen=True, gc=False):
    cost: int | None = None
    since: float = float("-inf")
    changes: int = 0  # Since the group last grew.


class Marks(LastingState, frozen=True):
    pods: dict[str, Mark] = {}  # By UID.


def track_marks(view: GroupView, now: float) -> Marks:
    past, grew, marks = view.recall(Marks).pods, has_grown(view), {}
    for pod in (each.pod for each in view.active):
        mark = past.get(pod.uid) or Mark(pod.cost)
        if grew and mark.changes:
            mark = Mark(mark.cost, mark.since)
        marks[pod.uid] = mark if pod.cost == mark.cost else Mark(pod.cost, now, mark.changes + 1)
    return Marks(marks)


def costs_to_write(view: GroupView, marks: Marks, size: int, due: bool, now: float) -> dict[str, Tier]:
    """By pod UID, for a shrink to `size`.

    A cost is written once, and again only if it would pick a wrong victim. Short tasks hop between
    pods all the time, so a mistake among removable pods waits until the shrink is `due`, and is mended
    only once: the drain makes it harmless. A task that lingers is not hopping.
    """
    order = real_order(view.active)
    victims = max(0, len(order) - size)
    misplaced, urgent, cheapest_behind = False, False, Tier.HELD
    for position in reversed(range(len(order))):
        each = order[position]
        if (
            position < victims
            and each.tier > cheapest_behind
            and (due or each.lingers or each.tier is Tier.HELD)
        ):
            misplaced = True
            urgent |= each.lingers
        cheapest_behind = min(cheapest_behind, each.tier)
    any_useless = any(map(is_useless, order))

    costs = {}
    for each in order:
        pod, mark = each.pod, marks.pods[each.pod.uid]
        if is_contested(each) or pod.cost == each.tier:
            continue
        settled = now - mark.since >= (REMARK_AFTER if mark.changes < MARKS_PER_FALL else NEW_FALL_AFTER)
        crosses_held = Tier.HELD in (each.tier, pod.cost)
        crosses_useless = (
            any_useless and Tier.ABSENT in (each.tier, pod.cost) and now - mark.since >= REMARK_AFTER
        )
        mends = misplaced and (crosses_held or urgent or (due and settled))
        if pod.our_cost is None or crosses_useless or mends:
            costs[pod.uid] = each.tier
    return costs
