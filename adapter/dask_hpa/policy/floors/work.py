"""Pods for tasks: those that can run now, those that can't move, and those that are coming."""

from collections.abc import Iterator

from dask_hpa import text
from dask_hpa.model.status import Activity, Floor, Tier
from dask_hpa.policy.demand.load import Load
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


def runnable(view: GroupView, load: Load) -> Iterator[Floor]:
    pods = _once_its_shape_shows(view, max(min(load.now, view.group.replicas), load.on_arrival))
    if load.meanwhile > pods:
        pods = load.meanwhile
        sentence = f"it keeps {text.count(pods, 'pod')} at work until a preferred group's pods have joined"
    elif pods:
        sentence = f"its tasks need {pods:,}" if load.shares else "tasks have run since the last reading"
    elif not load.shares:
        sentence = "there are no tasks for it"
    elif load.now:
        sentence = "its tasks should be done before a pod could join"
    elif load.covered:
        sentence = "other workers cover the tasks it could run"
    else:
        sentence = "the tasks it could run are left to another group"
    stalled = f", with {text.number(view.stalled)} stalled" if pods and view.stalled else ""
    yield Floor("work", pods, f"for tasks{stalled}", sentence)
    if pods and load.stands_in_for:
        finding = f"it takes work that {load.stands_in_for} would run, because that group can't get pods"
        load.reasons.append(because(Cause.FALLBACK, finding))
    if view.scheduler.reading.waits.shuffles and (missing := view.usable - view.counts.joined) > 0:
        finding = f"a shuffle waits for {text.count(missing, 'more pod')}, to spread its outputs over them"
        load.reasons.append(because(Cause.SHUFFLE_WAITING, finding))


def held(view: GroupView, load: Load) -> Iterator[Floor]:
    kept = [each for each in view.active if each.tier is Tier.HELD]
    sentence = f"{text.count(len(kept), 'pod')} can't be removed"
    yield Floor("held", len(kept), "that can't be removed", sentence)
    for cause, holder, activities in _HOLDERS:
        if pods := [each for each in kept if each.activity in activities]:
            load.reasons.append(because(cause, f"it keeps {named(pods)}, for {holder}"))


def coming(view: GroupView, load: Load) -> Iterator[Floor]:
    if not (load.coming and view.group.settings.prefer):
        return
    sentence = "waiting tasks are expected to need more pods than the group before it can give"
    if load.waiting:
        tasks, ready_in = text.count(load.waiting, "waiting task"), text.duration(load.ready_in)
        startup = f"{'about' if view.startup else 'perhaps'} {text.duration(view.expected_startup)}"
        sentence = f"{tasks} may start to be runnable in about {ready_in}, and a new pod takes {startup}"
    pods = _once_its_shape_shows(view, load.coming)
    yield Floor("coming", pods, "for tasks that are coming", sentence, Cause.COMING)


def _once_its_shape_shows(view: GroupView, pods: int) -> int:
    """Where nothing tells a pod's threads, one is started to find out."""
    unknown = view.shape.threads is None or view.shape.processes is None
    return min(pods, max(1, view.group.replicas)) if unknown else pods
