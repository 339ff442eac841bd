"""When to stop counting on pods that no node takes, so that their work moves to another group."""

from dask_hpa.policy.inputs import LearntState
from dask_hpa.policy.observe.views import GroupView, PodView

NODE_PATIENCE = 45.0  # A node autoscaler answers a pod well within this.
ORDERED_NODE_PATIENCE, ORDERED_NODE_STARTUPS = 180.0, 1.5
REMEMBERED_FOR = 3600.0
RENEWED_AFTER = 60.0


class Shortage(LearntState, frozen=True):
    room: int | None = None  # The pods that had a node while others had none.
    seen: float = 0.0  # When a pod last waited out its whole patience.

    def merged(self, stored: "Shortage", saved: float) -> "Shortage":
        return stored if saved >= self.seen else self


def judge_shortage(view: GroupView, now: float) -> Shortage | None:
    """Sets which unschedulable pods are blocked.

    They stay requested, so the group itself finds out when it has nodes again.
    """
    past = view.recall(Shortage)
    homeless = [each for each in view.active if each.pod.unschedulable and not each.pod.scheduled]
    if not homeless and past.room is None:
        return None
    placed = sum(each.pod.scheduled for each in view.active)
    if past.room is not None and (placed > past.room or now - past.seen > REMEMBERED_FOR):
        past = Shortage(None, now)
    if _waited_out(view, homeless, now) and (past.room is None or now - past.seen >= RENEWED_AFTER):
        past = Shortage(placed, now)
    for each in homeless:
        each.blocked = past.room is not None
    return past


def _waited_out(view: GroupView, homeless: list[PodView], now: float) -> bool:
    patience = NODE_PATIENCE
    if any(each.pod.node_ordered for each in view.active if not each.pod.scheduled):
        patience = max(ORDERED_NODE_PATIENCE, ORDERED_NODE_STARTUPS * (view.startup or 0))
    return any(now - each.pod.created >= patience for each in homeless)
