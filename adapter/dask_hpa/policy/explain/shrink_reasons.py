"""What stands between a group and a shrink that is due."""

from collections.abc import Iterator

from dask_hpa import text
from dask_hpa.policy.actions.quota import is_refused, quota_holders
from dask_hpa.policy.explain.pod_reasons import ROLLOUT
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.inputs import State, lasted, since
from dask_hpa.policy.observe.views import GroupView, named
from dask_hpa.policy.shrink.order import in_rollout
from dask_hpa.policy.shrink.steps import Shrink
from dask_hpa.policy.tuning import STUCK_AFTER
from dask_hpa.reasons import Cause, Reason, because


class Withheld(State, frozen=True):
    since: float | None = None


def of_shrink(view: GroupView, shrink: Shrink, allocation: Allocation) -> Reason | None:
    shrinks = allocation.reading.shrinks
    if shrinks and shrinks.missing:
        lacks = text.printable(", ".join(shrinks.missing))
        return because(Cause.PROBE_INCOMPLETE, f"no pod is removed, since the probe could not start: {lacks}")
    if shrink.size >= shrink.safe:
        return None
    if shrinks and shrinks.restarting:
        return because(Cause.RESTARTING, "the size is held until the workers that a client restarts are back")
    if in_rollout(view) and not shrink.chosen:
        return ROLLOUT
    if pods := [each for each in shrink.chosen if each.aside == "emptying"]:
        return because(Cause.EMPTYING, f"tasks are ending and results are being copied off {named(pods)}")
    began = since(view.recall(Withheld).since, True, allocation.now)
    view.remember(Withheld(began))
    if not lasted(began, STUCK_AFTER, allocation.now):
        return because(Cause.MARKING, "the size is held until the pods to remove are set aside and marked")
    if len(shrink.emptied) < len(shrink.chosen):
        return because(Cause.MARKS_STUCK, "the probe sets no pod aside", "see the adapter's log")
    cure = "check that busy pods are Ready and that the adapter may patch pods"
    return because(Cause.MARKS_STUCK, "a shrink would remove a busy pod", cure)


def of_quota(view: GroupView, allocation: Allocation) -> Iterator[Reason]:
    if is_refused(view) and (holders := quota_holders(view, allocation)):
        listed = ", ".join(
            f"{other.group.name} has {text.count(len(other.group.pods), 'pod')} ({other.counts.busy} busy)"
            for other in holders
        )
        yield because(Cause.QUOTA_SHARED, f"other groups use the quota: {listed}")
    if view.yields_to:
        finding = f"it keeps no idle pods while a quota keeps out pods that {view.yields_to} needs"
        yield because(Cause.GIVING_WAY, finding)
