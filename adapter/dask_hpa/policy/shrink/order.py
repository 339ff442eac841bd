"""Which pods should go, and which the ReplicaSet would delete."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

from dask_hpa import names
from dask_hpa.model.status import Tier
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.tuning import LARGE_DATA

_PHASES = {"Pending": 0, "Unknown": 1}


def _standing(each: PodView) -> tuple[bool, int, bool]:
    """What the ReplicaSet looks at before the cost."""
    pod = each.pod
    return pod.scheduled, _PHASES.get(pod.phase, 2), pod.ready_since is not None


def is_on_its_way_out(view: GroupView, each: PodView) -> bool:
    return bool(each.aside) if view.asks else each.pod.our_cost == names.LEAVING_COST


def best_order(view: GroupView, neighbours: Sequence[GroupView] = ()) -> list[PodView]:
    """The pods, the best to lose first. `neighbours` are the groups that may share their nodes."""
    staying = Counter(each.pod.node for each in view.active if each.tier >= Tier.BUSY)
    staying.update(each.pod.node for other in neighbours if other is not view for each in other.active)
    crowd = Counter(each.pod.node for each in view.active)

    def dearness(each: PodView) -> tuple[object, ...]:
        node, size = each.pod.node, sum(worker.bytes for worker in each.workers)
        return (
            _standing(each),
            each.tier is Tier.HELD,
            not is_on_its_way_out(view, each),  # A choice stands, or hopping tasks would undo it for ever.
            each.tier > Tier.ABSENT,
            each.tier is Tier.BUSY,
            size // LARGE_DATA,
            (staying[node], crowd[node], node),  # The bill is for nodes, so empty one at a time.
            (each.tier, size, each.pod.name),
        )

    return sorted(view.active, key=dearness)


def deletable(pods: Sequence[PodView], may_go: Callable[[PodView], bool]) -> int:
    """How many the ReplicaSet deletes before one that may not go, if every tie goes the worst way."""
    order = sorted((_standing(each), each.pod.cost or 0, may_go(each)) for each in pods)
    return sum(1 for _ in takewhile(lambda rank: rank[-1], order))


def in_rollout(view: GroupView) -> bool:
    """Any pod may then be deleted: costs compare only within one ReplicaSet, and some pods are unseen."""
    owners = {each.pod.owner for each in view.active} | ({view.group.template} - {""})
    return len(owners) > 1 or view.group.status_replicas > len(view.active)
