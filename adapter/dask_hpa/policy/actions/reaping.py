"""Which dropped pod may be deleted, so that it is replaced. One that never joined may only be slow."""

from dask_hpa.model.status import Activity
from dask_hpa.policy.inputs import Rules, lasted
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import LATE_AFTER_STARTUPS


def to_reap(view: GroupView, rules: Rules, now: float) -> tuple[str, str] | None:
    """The pod that the scheduler has gone longest without, once no doubt is left."""
    if not view.group.may_reap or view.counts.joined == len(view.active):
        return None
    grace = max(rules.reaper_grace, LATE_AFTER_STARTUPS * (view.startup or 0))
    gone = [
        (each.absent_since, each.pod.name, each.pod.uid)
        for each in view.active
        if each.activity is Activity.DROPPED and lasted(each.absent_since, grace, now)
    ]
    return min(gone)[1:] if gone else None
