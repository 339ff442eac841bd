"""A group whose drain failed is treated as having none, until its pods' template changes."""

from collections.abc import Sequence

from dask_hpa import text
from dask_hpa.model.cluster import HookFailure, Pod
from dask_hpa.policy.inputs import LastingState
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import BAD_NEWS_LASTS, DRAIN_SETTLES
from dask_hpa.reasons import Cause, Reason, because
from dask_hpa.reasons.drain import FAILURES


class DrainHealth(LastingState, frozen=True):
    template: str = ""
    failure: HookFailure | None = None
    judged: float = 0.0  # The time of the newest failure that has been looked at.
    first_plan: float | None = None


def judge_drain(
    view: GroupView, losers: Sequence[Pod], unbroken_since: float | None, now: float
) -> list[Reason]:
    group, past = view.group, view.recall(DrainHealth)
    first_plan = now if past.first_plan is None else past.first_plan
    failure, judged = past.failure if past.template == group.template else None, past.judged
    for seen in sorted(group.hook_failures, key=lambda seen: (seen.at, seen.word)):
        if seen.word:  # The drain's own account is the most exact.
            if seen.at > past.judged or (failure and failure.pod == seen.pod):
                failure, judged = seen, max(judged, seen.at)
        elif seen.at > past.judged and now - seen.at >= DRAIN_SETTLES:
            had_scheduler = seen.at < first_plan or (unbroken_since is not None and unbroken_since <= seen.at)
            if had_scheduler and not (failure and failure.pod == seen.pod):
                failure = seen
            judged = max(judged, seen.at)
    for pod in losers:
        deleted = all(each.pod.uid != pod.uid for each in view.active) and group.template in ("", pod.owner)
        if deleted and not (failure and failure.pod == pod.name):
            failure = HookFailure(pod.name, now, "Incomplete")
    # Where the probe empties the pods, no shrink depends on the drain, so its failure is only news.
    if not group.has_drain or (failure and view.asks and now - failure.at >= BAD_NEWS_LASTS):
        failure = None
    view.remember(DrainHealth(group.template, failure, judged, first_plan))
    if failure is None:
        return []
    view.has_drain = False
    what, cure = FAILURES.get(failure.word) or FAILURES["Crashed"]
    effect = "an eviction may lose work" if view.asks else "pods with work or data are kept"
    finding = f"the drain of pod {text.printable(failure.pod)} {what}, so {effect}"
    return [because(Cause.DRAIN_FAILED, finding, cure.format(group=f"{group.target} -n {group.namespace}"))]
