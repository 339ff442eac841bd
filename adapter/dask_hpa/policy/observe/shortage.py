"""When to stop counting on pods that no node takes, so that their work moves to another group."""

from dask_hpa.model.bounds import Count, Seconds
from dask_hpa.policy import tuning
from dask_hpa.policy.inputs import LearntState
from dask_hpa.policy.observe.views import GroupView


class Shortage(LearntState, frozen=True):
    room: Count | None = None  # The pods that had a node while others had none.
    seen: Seconds = 0.0  # When a pod last waited out its whole patience.

    def merged(self, stored: "Shortage", saved: float) -> "Shortage":
        return stored if saved >= self.seen else self


def judge_shortage(view: GroupView, now: float) -> None:
    """Sets which unschedulable pods are blocked. They stay requested, to show when there are nodes again."""
    known = view.recall(Shortage)
    homeless = [each for each in view.active if each.pod.unschedulable and not each.pod.scheduled]
    if not homeless and known.room is None:
        return
    placed = sum(each.pod.scheduled for each in view.active)
    if known.room is not None and (placed > known.room or abs(now - known.seen) > tuning.SHORTAGE_LASTS):
        known = Shortage(None, now)
    patience = tuning.NODE_PATIENCE
    if any(each.pod.node_ordered for each in view.active if not each.pod.scheduled):
        patience = max(tuning.ORDERED_NODE_PATIENCE, tuning.ORDERED_NODE_STARTUPS * (view.startup or 0))
    waited_out = any(now - each.pod.created >= patience for each in homeless)
    if waited_out and (known.room is None or now - known.seen >= tuning.SHORTAGE_RENEWED):
        known = Shortage(placed, now)
    for each in homeless:
        each.blocked = known.room is not None
    view.remember(known)
