"""What stands between the pods that a group wants and its size: a shrink's steps, a quota and the HPA."""

from collections.abc import Iterator

from dask_hpa import text
from dask_hpa.model.cluster import Hpa
from dask_hpa.policy.actions.quota import is_refused, quota_holders
from dask_hpa.policy.demand.load import Load, Loads
from dask_hpa.policy.explain.pod_reasons import ROLLOUT
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.observe.views import GroupView, named
from dask_hpa.policy.shrink.order import in_rollout
from dask_hpa.policy.shrink.steps import Shrink
from dask_hpa.policy.tuning import STUCK_AFTER
from dask_hpa.reasons import Cause, Reason, because


def of_size(view: GroupView, hpa: Hpa, shrink: Shrink, loads: Loads) -> Iterator[Reason]:
    replicas, wanted, usable = view.group.replicas, loads[view].wanted, loads[view].now
    tolerated = view.tolerates(wanted)
    if delay := _of_shrink(view, shrink):
        yield delay
    elif (shrink.window.ends or 0) > view.now and not tolerated:
        window = text.duration(hpa.down_window)
        yield because(Cause.WINDOW, f"demand has to stay low for the whole {window} scale-down window")
    if is_refused(view) and (holders := quota_holders(view, loads)):
        uses = (
            f"{v.group.name} has {text.count(len(v.group.pods), 'pod')} ({v.counts.busy} busy)"
            for v in holders
        )
        yield because(Cause.QUOTA_SHARED, f"other groups use the quota: {', '.join(uses)}")
    if view.yields_to:
        finding = f"it keeps no idle pods while a quota keeps out pods that {view.yields_to} needs"
        yield because(Cause.GIVING_WAY, finding)
    if not hpa.active and replicas and hpa.message:
        yield because(Cause.HPA_INACTIVE, f"HPA {hpa.name} is not scaling: {hpa.message}")
    if wanted > hpa.maximum or wanted == hpa.maximum < usable:
        need = f"it needs {wanted:,}" if wanted > hpa.maximum else f"the work could use {usable:,}"
        yield because(Cause.AT_MAXIMUM, f"{need} pods, and the maximum is {hpa.maximum}")
    elif wanted < replicas == (hpa.minimum if wanted else view.minimum):
        least = "the minimum is" if replicas == view.minimum else "while it is awake, it has at least"
        yield because(Cause.AT_MINIMUM, f"it needs {text.count(wanted, 'pod')}; {least} {replicas}")
    elif tolerated:
        yield because(Cause.TOLERANCE, f"{wanted} is within the HPA's tolerance of {replicas}")
    if wanted < min(usable, view.most_pods):
        yield _why_no_more(view, loads[view])


def _of_shrink(view: GroupView, shrink: Shrink) -> Reason | None:
    shrinks = view.scheduler.reading.shrinks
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
    if view.timer("withheld") < STUCK_AFTER:
        return because(Cause.MARKING, "the size is held until the pods to remove are set aside and marked")
    if len(shrink.emptied) < len(shrink.chosen):
        return because(Cause.MARKS_STUCK, "the probe sets no pod aside", "see the adapter's log")
    cure = "check that busy pods are Ready and that the adapter may patch pods"
    return because(Cause.MARKS_STUCK, "a shrink would remove a busy pod", cure)


def _why_no_more(view: GroupView, load: Load) -> Reason:
    settings, prices, (saved, ends_in) = view.group.settings, Prices.of(view), load.passed_up
    if settings.has_target or (saved < 1 and ends_in <= prices.delay):
        return because(Cause.TOO_LATE, "more pods would join only after the present work is done")
    more = min(load.now, prices.most) - load.wanted
    return because(
        Cause.NOT_WORTH,
        f"with {text.count(load.wanted, 'pod')} the work ends in about {text.duration(ends_in)}; {more:,} "
        f"more would save {text.duration(saved)} and take {more * prices.start_cost:,.0f} "
        f"pod-seconds to start and stop, which is too dear for a group that prefers {settings.prefer}",
    )
