"""The last changes of a group's size, and who made each.

Kubernetes records the manager of a Deployment's replicas, so every replica of the adapter gives one answer.
"""

from dask_hpa import names, text
from dask_hpa.model.status import Change
from dask_hpa.policy.actions.quota import RETRY_NOTE, Refused, Yielding
from dask_hpa.policy.inputs import LastingState, State
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.shrink.window import Recent

CHANGES_KEPT = 5
HPA_MANAGER = "kube-controller-manager"


class Sizes(LastingState, frozen=True):
    replicas: int | None = None
    changes: tuple[Change, ...] = ()


class Published(State, frozen=True):
    """What the HPA was last told. There is none after an outage."""

    served: int | None = None


def track_size(view: GroupView, now: float) -> Sizes:
    past, size = view.recall(Sizes), view.group.replicas
    if past.replicas in (None, size):
        return past if past.replicas == size else Sizes(size)
    change = Change(now, past.replicas or 0, size, _why(view, past.replicas or 0))
    return Sizes(size, (*past.changes, change)[-CHANGES_KEPT:])


def _why(view: GroupView, old: int) -> str:
    group, hpa, new = view.group, view.group.hpa, view.group.replicas
    if group.sized_by:
        return f"{group.sized_by} set it"
    if group.scaled_by == names.ATTACH_MANAGER:
        return "`dask-hpa attach` set it"
    if group.scaled_by == names.WAKER_MANAGER:
        if view.recall(Refused).lowered:
            return RETRY_NOTE
        if (other := view.recall(Yielding).to) and new < old:
            return f"its idle pods gave way to {other} under a quota"
    if hpa and _followed_the_metric(view, old):
        if old < hpa.minimum == new > 1 or old > hpa.maximum == new:
            return "the HPA enforced its limits" if old else f"it woke, and its minimum is {new}"
        if old < new:
            return f"the group needed {text.count(new, 'pod')}{' or more' * (new == hpa.maximum)}"
        need = f"at most {text.count(new, 'pod')}" if new else "no pods"
        return f"the group needed {need} for {text.duration(hpa.down_window)}"
    manager = f" ({text.printable(group.scaled_by, 60)})" if group.scaled_by else ""
    return f"something other than this metric set it{manager}"


def _followed_the_metric(view: GroupView, old: int) -> bool:
    group, hpa, new, published = view.group, view.group.hpa, view.group.replicas, view.recall(Published)
    if group.scaled_by in (names.WAKER_MANAGER, HPA_MANAGER):
        return True
    if hpa is None or group.scaled_by.startswith("kubectl"):
        return False
    # A scale to zero records no manager, and a replica that has just started still serves the old size.
    if new == 0 == view.minimum and not group.scaled_by and view.recall(Recent).wanted == 0:
        return not group.frozen
    # KEDA, and the HPAs of some hosted clusters, go by other names.
    if old < hpa.minimum == new or old > hpa.maximum == new:
        return True
    if published.served is None or group.frozen:
        return False
    return old < new <= view.recall(Recent).peak or (view.recall(Recent).wanted or 0) <= new < old
