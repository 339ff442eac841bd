"""What each pod is doing, and so how dear it is to remove."""

from collections.abc import Sequence

from dask_hpa.model.reading import Running, TaskKind, Worker
from dask_hpa.model.status import Activity, Counts, Tier
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.tuning import OVERDUE_TASK

_DEARNESS = {activity: rank for rank, activity in enumerate(Activity)}
_HOLDS = {
    "own client": Activity.OWN_CLIENT,
    "located": Activity.LOCATED,
    "uncopyable": Activity.UNCOPYABLE,
    "no room": Activity.NO_ROOM,
}


def is_long(running: Running, worker: Worker, kind: TaskKind, threshold: float) -> bool:
    """Known to be long, or of a length that nothing predicts."""
    age = running.age if worker.silent <= OVERDUE_TASK else running.age + worker.silent - OVERDUE_TASK
    seconds = kind.seconds or 0
    return age >= threshold or seconds >= threshold or (age >= OVERDUE_TASK and age >= 2 * seconds)


def judge_pods(view: GroupView) -> None:
    """Sets each active pod's activity and tier, and the group's counts."""
    kinds, threshold, unmapped_tier = view.scheduler.reading.kinds, view.long_task, None
    # The probe can't empty a pod whose worker it is not told of, so only the drain could.
    if view.scheduler.unmapped:
        tier = _dearest(view.scheduler.unmapped, kinds, threshold).tier
        rescued = view.has_drain and (tier is Tier.EMPTY or not view.asks)
        unmapped_tier = max(Tier.BUSY, tier) if rescued else Tier.HELD
    ready = joined = busy = 0
    for each in view.active:
        if each.workers:
            each.activity = _of_joined(each, _dearest(each.workers, kinds, threshold), view)
            joined += 1
            busy += any(w.running or w.seceded or w.actors or w.shuffle for w in each.workers)
        else:
            each.activity = _of_absent(each, unmapped_tier is not None)
        each.tier = (
            unmapped_tier if unmapped_tier and each.activity is Activity.UNMAPPED else each.activity.tier
        )
        ready += each.pod.ready_since is not None
    view.counts = Counts(view.group.replicas, ready, joined, busy, len(view.draining))


def _activity(worker: Worker, kinds: Sequence[TaskKind], threshold: float) -> Activity:
    if worker.actors:
        return Activity.ACTOR
    if worker.shuffle:
        return Activity.SHUFFLE
    if worker.kept:
        return Activity.KEPT
    if worker.seceded:
        return Activity.SECEDED
    for running in worker.running:
        if is_long(running, worker, kinds[running.kind], threshold):
            return Activity.LONG_TASK
    if worker.pinned or worker.hold:
        return _HOLDS.get(worker.hold, Activity.PINNED)
    if worker.running or worker.unstarted:
        return Activity.SHORT_TASKS
    return Activity.IDLE if worker.keys else Activity.EMPTY


def _dearest(workers: Sequence[Worker], kinds: Sequence[TaskKind], threshold: float) -> Activity:
    return max([_activity(worker, kinds, threshold) for worker in workers], key=_DEARNESS.__getitem__)


def _stalled_share(worker: Worker) -> float:
    """How much of it takes no task: it is not running, or cancelled tasks hold its threads or its one GPU."""
    if worker.status != "running" or (worker.cancelled and worker.resources and not worker.running):
        return 1.0
    return worker.cancelled / worker.threads


def _of_joined(each: PodView, activity: Activity, view: GroupView) -> Activity:
    each.stalled = sum(map(_stalled_share, each.workers)) / len(each.workers)
    each.busy = activity.tier >= Tier.BUSY
    view.stalled += each.stalled
    if not (view.asks or view.has_drain) and activity in (Activity.IDLE, Activity.SHORT_TASKS):
        return Activity.UNDRAINED
    if each.stalled == 1 and activity.tier < Tier.HELD:
        if any(worker.status == "paused" for worker in each.workers):
            return Activity.PAUSED
        if any(worker.cancelled for worker in each.workers):
            return Activity.CANCELLED
    return activity


def _of_absent(each: PodView, any_unmapped: bool) -> Activity:
    if each.pod.crash:
        return Activity.CRASHING
    if each.pod.phase != "Running":
        return Activity.PENDING
    if any_unmapped and not each.ever_joined:
        return Activity.UNMAPPED
    if not each.blocked:
        return Activity.STARTING
    return Activity.DROPPED if each.ever_joined else Activity.NEVER_JOINED
