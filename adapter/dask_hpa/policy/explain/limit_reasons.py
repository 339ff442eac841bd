"""How the HPA's limits, tolerance and window stand between the pods wanted and the size."""

from collections.abc import Iterator

from dask_hpa import text
from dask_hpa.policy.forecast.placement import Work
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.inputs import Rules
from dask_hpa.policy.observe.tolerance import within_tolerance
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause, Reason, because


def of_limits(view: GroupView, work: Work, wanted: int, waits: bool, rules: Rules) -> Iterator[Reason]:
    """`waits` says that nothing but the window stands before a shrink."""
    hpa, replicas = view.group.hpa, view.group.replicas
    if hpa is None:
        return
    if not hpa.active and replicas and hpa.message:
        yield because(Cause.HPA_INACTIVE, f"HPA {hpa.name} is not scaling: {hpa.message}")
    tolerated, capped = within_tolerance(view, wanted), wanted == hpa.maximum < work.now
    if wanted > hpa.maximum:
        yield because(Cause.AT_MAXIMUM, f"it needs {wanted:,} pods, and the maximum is {hpa.maximum}")
    elif capped:
        yield because(
            Cause.AT_MAXIMUM, f"the work could use {work.now:,} pods, and the maximum is {hpa.maximum}"
        )
    elif wanted < replicas == (hpa.minimum if wanted else view.minimum):
        least = "the minimum is" if replicas == view.minimum else "while it is awake, it has at least"
        yield because(Cause.AT_MINIMUM, f"it needs {text.count(wanted, 'pod')}; {least} {replicas}")
    elif tolerated:
        yield because(Cause.TOLERANCE, f"{wanted} is within the HPA's tolerance of {replicas}")
    if wanted < min(work.now, hpa.maximum):
        yield _why_no_more(view, work, wanted, rules)
    if waits and not tolerated:
        window = text.duration(hpa.down_window)
        yield because(Cause.WINDOW, f"demand has to stay low for the whole {window} scale-down window")


def _why_no_more(view: GroupView, work: Work, wanted: int, rules: Rules) -> Reason:
    settings, prices = view.group.settings, Prices.of(view, rules)
    choice = max(work.choices, key=lambda each: each.passed_up, default=None)
    if choice is None or settings.has_target or (choice.would_save < 1 and choice.ends_in <= prices.delay):
        return because(Cause.TOO_LATE, "more pods would join only after the present work is done")
    more = min(work.now, prices.most) - wanted
    return because(
        Cause.NOT_WORTH,
        f"with {text.count(wanted, 'pod')} the work ends in about {text.duration(choice.ends_in)}; {more:,} "
        f"more would save {text.duration(choice.would_save)} and take {more * prices.start_cost:,.0f} "
        f"pod-seconds to start and stop, which is too dear for a group that prefers {settings.prefer}",
    )
