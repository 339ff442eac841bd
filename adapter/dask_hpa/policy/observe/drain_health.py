"""A group whose drain failed is treated as having none, until it is mended."""

from collections.abc import Iterator, Sequence

from dask_hpa import text
from dask_hpa.model.cluster import HookFailure, Pod
from dask_hpa.model.reading import Departure
from dask_hpa.policy.inputs import LastingState, lasted
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause, Reason, because
from dask_hpa.reasons.drain import FAILURES

SETTLE = 5.0  # By then it shows whether the scheduler went at the same time, which ends any hook.
LEAST_LIFE = 3600.0  # As long as Kubernetes keeps the Event, so that a new replica agrees.


class DrainHealth(LastingState, frozen=True):
    template: str = ""
    failure: HookFailure | None = None
    judged: float = 0.0  # The time of the newest failure that has been looked at.
    first_plan: float | None = None
    retried: bool = False  # A later pod has begun to drain.
    retry_ended: float | None = None


def judge_drain(
    view: GroupView, departures: Sequence[tuple[Pod, Departure]], unbroken_since: float | None, now: float
) -> DrainHealth:
    group, past = view.group, view.recall(DrainHealth)
    first_plan = now if past.first_plan is None else past.first_plan
    failure, judged = past.failure if past.template == group.template else None, past.judged
    for seen in sorted(group.hook_failures, key=lambda seen: (seen.at, seen.word)):
        if seen.word:  # The drain's own account is the most exact.
            if seen.at > past.judged or (failure and failure.pod == seen.pod):
                failure, judged = seen, max(judged, seen.at)
        elif seen.at > past.judged and now - seen.at >= SETTLE:
            had_scheduler = seen.at < first_plan or (unbroken_since is not None and unbroken_since <= seen.at)
            if had_scheduler and not (failure and failure.pod == seen.pod):
                failure = seen
            judged = max(judged, seen.at)
    present = {each.pod.uid for each in view.active} if departures else set()
    for pod, _ in departures:
        deleted = pod.uid not in present and group.template in ("", pod.owner)
        if deleted and not (failure and failure.pod == pod.name):
            failure = HookFailure(pod.name, now, "Incomplete")
    if failure is None or failure != past.failure or not group.has_drain:
        return DrainHealth(group.template, failure if group.has_drain else None, judged, first_plan)

    # A drain that ends with no new failure mends it.
    trying = any(each.workers for each in view.draining)
    retried = past.retried or (trying and now - failure.at >= LEAST_LIFE)
    ended = (past.retry_ended or now) if retried and not view.draining else None
    if lasted(ended, 2 * SETTLE, now):
        return DrainHealth(group.template, None, judged, first_plan)
    return DrainHealth(group.template, failure, judged, first_plan, retried, ended)


def reasons_of_drain(view: GroupView, health: DrainHealth) -> Iterator[Reason]:
    if failure := health.failure:
        what, cure = FAILURES.get(failure.word) or FAILURES["Crashed"]
        finding = f"the drain of pod {text.printable(failure.pod)} {what}, so pods with work or data are kept"
        target = f"{view.group.target} -n {view.group.namespace}"
        yield because(Cause.DRAIN_FAILED, finding, cure.format(group=target))
