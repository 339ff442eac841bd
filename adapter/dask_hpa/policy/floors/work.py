"""Pods for tasks: those that can run now, those that can't move, and those that are coming."""

from dask_hpa import text
from dask_hpa.model.status import Activity, Floor, Tier
from dask_hpa.policy.forecast.allocation import Allocation, Claims
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.observe.views import GroupView, named
from dask_hpa.reasons import Cause, because

_HOLDERS = (
    (Cause.ACTOR, "an actor", {Activity.ACTOR}),
    (Cause.KEPT, "a client's request", {Activity.KEPT}),
    (Cause.SHUFFLE, "a live shuffle", {Activity.SHUFFLE}),
    (Cause.LONG_TASK, "long or pinned tasks", {Activity.LONG_TASK, Activity.SECEDED, Activity.PINNED}),
    (Cause.RESULT, "results that only its worker's own client wants", {Activity.OWN_CLIENT}),
    (Cause.RESULT, "results that a client has located there with who_has", {Activity.LOCATED}),
    (Cause.RESULT, "a result that can't be copied, until it is released", {Activity.UNCOPYABLE}),
    (Cause.RESULT, "results that no other worker has room for", {Activity.NO_ROOM}),
)


def runnable(view: GroupView, allocation: Allocation) -> Claims:
    work = allocation.work[view]
    pods = _once_its_shape_shows(view, max(min(work.now, view.group.replicas), work.on_arrival))
    if work.meanwhile > pods:
        pods = work.meanwhile
        sentence = f"it keeps {text.count(pods, 'pod')} at work until a preferred group's pods have joined"
    elif pods:
        sentence = f"its tasks need {pods:,}" if work.shares else "tasks have run since the last reading"
    elif not work.shares:
        sentence = "there are no tasks for it"
    elif work.now:
        sentence = "its tasks should be done before a pod could join"
    elif work.covered:
        sentence = "other workers cover the tasks it could run"
    else:
        sentence = "the tasks it could run are left to another group"
    stalled = f", with {text.number(view.stalled)} stalled" if pods and view.stalled else ""
    yield Floor("work", pods, f"for tasks{stalled}", sentence)
    if pods and work.stands_in_for:
        finding = f"it takes work that {work.stands_in_for} would run, because that group can't get pods"
        yield because(Cause.FALLBACK, finding)
    if allocation.reading.waits.shuffles and (missing := view.usable - view.counts.joined) > 0:
        finding = f"a shuffle waits for {text.count(missing, 'more pod')}, to spread its outputs over them"
        yield because(Cause.SHUFFLE_WAITING, finding)


def held(view: GroupView, _allocation: Allocation) -> Claims:
    kept = [each for each in view.active if each.tier is Tier.HELD]
    yield Floor(
        "held", len(kept), "that can't be removed", f"{text.count(len(kept), 'pod')} can't be removed"
    )
    for cause, holder, activities in _HOLDERS if kept else ():
        if pods := [each for each in kept if each.activity in activities]:
            yield because(cause, f"it keeps {named(pods)}, for {holder}")


def coming(view: GroupView, allocation: Allocation) -> Claims:
    work = allocation.work[view]
    if not (work.coming and view.group.settings.prefer):
        return
    sentence = "waiting tasks are expected to need more pods than the group before it can give"
    if choices := [choice for choice in work.choices if choice.waiting]:
        startup = text.duration(Prices.of(view, allocation.rules).startup)
        sentence = (
            f"{text.count(sum(choice.waiting for choice in choices), 'waiting task')} may start to be "
            f"runnable in about {text.duration(min(choice.ready_in for choice in choices))}, and a new pod "
            f"takes {'about' if view.startup else 'perhaps'} {startup}"
        )
    pods = _once_its_shape_shows(view, work.coming)
    yield Floor("coming", pods, "for tasks that are coming", sentence, Cause.COMING)


def _once_its_shape_shows(view: GroupView, pods: int) -> int:
    """Where nothing tells a pod's threads, one is started to find out."""
    unknown = view.shape.threads is None or view.shape.processes is None
    return min(pods, max(1, view.group.replicas)) if unknown else pods
