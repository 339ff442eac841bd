"""What each pod is doing, and so how dear it is to remove."""

from collections.abc import Sequence

from dask_hpa.model.reading import Running, TaskKind, Worker
from dask_hpa.model.status import Activity, Counts, Tier
from dask_hpa.policy.inputs import lasted
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.tuning import OVERDUE_TASK

TIERS = {
    Activity.PENDING: Tier.ABSENT,
    Activity.STARTING: Tier.ABSENT,
    Activity.NEVER_JOINED: Tier.ABSENT,
    Activity.DROPPED: Tier.ABSENT,
    Activity.DRAINING: Tier.ABSENT,
    Activity.CRASHING: Tier.ABSENT,
    Activity.PAUSED: Tier.ABSENT,
    Activity.CANCELLED: Tier.ABSENT,
    Activity.EMPTY: Tier.EMPTY,
    Activity.IDLE: Tier.IDLE,
    Activity.UNMAPPED: Tier.BUSY,
    Activity.SHORT_TASKS: Tier.BUSY,
    Activity.LONG_TASK: Tier.HELD,
    Activity.SECEDED: Tier.HELD,
    Activity.PINNED: Tier.HELD,
    Activity.NO_ROOM: Tier.HELD,
    Activity.UNCOPYABLE: Tier.HELD,
    Activity.LOCATED: Tier.HELD,
    Activity.OWN_CLIENT: Tier.HELD,
    Activity.UNDRAINED: Tier.HELD,
    Activity.KEPT: Tier.HELD,
    Activity.SHUFFLE: Tier.HELD,
    Activity.ACTOR: Tier.HELD,
}
_DEARNESS = {activity: rank for rank, activity in enumerate(TIERS)}
_HOLDS = {
    "own client": Activity.OWN_CLIENT,
    "located": Activity.LOCATED,
    "uncopyable": Activity.UNCOPYABLE,
    "no room": Activity.NO_ROOM,
}


def is_long(running: Running, worker: Worker, kind: TaskKind, threshold: float) -> bool:
    """Known to be long, or of a length that nothing predicts."""
    age, seconds = running.age, kind.seconds
    if worker.silent > OVERDUE_TASK:
        age += worker.silent - OVERDUE_TASK
    if seconds is None:
        return age >= threshold or age >= OVERDUE_TASK
    return age >= threshold or seconds >= threshold or (age >= OVERDUE_TASK and age >= 2 * seconds)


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
    if len(workers) == 1:
        return _activity(workers[0], kinds, threshold)
    return max((_activity(worker, kinds, threshold) for worker in workers), key=_DEARNESS.__getitem__)


def stalled_share(worker: Worker) -> float:
    """How much of it takes no task: it is not running, or cancelled tasks hold its threads."""
    if worker.status != "running":
        return 1.0
    if worker.cancelled and worker.resources and not worker.running:  # They may hold its one GPU.
        return 1.0
    return worker.cancelled / worker.threads if worker.cancelled else 0.0


def judge_pods(
    view: GroupView,
    unmapped: Sequence[Worker],
    kinds: Sequence[TaskKind],
    patience: tuple[float, float, float],
    now: float,
) -> None:
    """Sets each active pod's activity and tier, and the group's counts."""
    threshold = view.long_task
    unmapped_tier = None
    if unmapped:  # The probe can't empty a pod whose worker it is not told of, so only the drain could.
        tier = TIERS[_dearest(unmapped, kinds, threshold)]
        rescued = view.has_drain and (tier is Tier.EMPTY or not view.asks)
        unmapped_tier = max(Tier.BUSY, tier) if rescued else Tier.HELD
    ready = joined = busy = 0
    for each in view.active:
        if each.workers:
            _judge_joined(each, _dearest(each.workers, kinds, threshold), view.asks or view.has_drain)
            joined += 1
            busy += any(w.running or w.seceded or w.actors or w.shuffle for w in each.workers)
            view.stalled += each.stalled
        else:
            _judge_absent(each, unmapped_tier, patience, now)
        ready += each.pod.ready_since is not None
    view.counts = Counts(view.group.replicas, ready, joined, busy, len(view.draining))


def _judge_joined(each: PodView, activity: Activity, can_be_emptied: bool) -> None:
    workers = each.workers
    each.stalled = sum(map(stalled_share, workers)) / len(workers)
    each.busy = TIERS[activity] >= Tier.BUSY
    if not can_be_emptied and activity in (Activity.IDLE, Activity.SHORT_TASKS):
        activity = Activity.UNDRAINED
    elif each.stalled == 1 and TIERS[activity] < Tier.HELD:
        if any(worker.status == "paused" for worker in workers):
            activity = Activity.PAUSED
        elif any(worker.cancelled for worker in workers):
            activity = Activity.CANCELLED
    each.activity, each.tier = activity, TIERS[activity]


def _judge_absent(
    each: PodView,
    unmapped_tier: Tier | None,
    patience: tuple[float, float, float],
    now: float,
) -> None:
    pod, (to_run, to_join, to_rejoin) = each.pod, patience
    if pod.crash:
        each.activity, each.blocked = Activity.CRASHING, True
    elif pod.phase != "Running":
        each.activity, each.blocked = Activity.PENDING, now - pod.created >= to_run
    else:
        each.blocked = lasted(each.absent_since, to_rejoin if each.ever_joined else to_join, now)
        gone = Activity.DROPPED if each.ever_joined else Activity.NEVER_JOINED
        each.activity = gone if each.blocked else Activity.STARTING
        if unmapped_tier is not None and not each.ever_joined:
            each.activity, each.tier = Activity.UNMAPPED, unmapped_tier
            return
    each.tier = TIERS[each.activity]
