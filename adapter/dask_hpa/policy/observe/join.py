"""Join what Kubernetes says of each group with what its scheduler says."""

from msgspec.structs import replace

from dask_hpa.model.cluster import PodShape
from dask_hpa.model.reading import Reading
from dask_hpa.policy.inputs import History, LastingState, Rules, Snapshot, Told
from dask_hpa.policy.observe.losses import count_losses, judge_drain
from dask_hpa.policy.observe.matching import match_workers
from dask_hpa.policy.observe.pods import judge_pods
from dask_hpa.policy.observe.startup import follow_starts
from dask_hpa.policy.observe.views import Clocks, GroupView, PodView, SchedulerView
from dask_hpa.policy.tuning import NO_SCHEDULER_AFTER, STALE_AFTER, WATCH_LAG

_NOTHING = Reading("", "probe")


class Shapes(LastingState, frozen=True):
    declared: PodShape | None = None
    observed: PodShape | None = None  # What pods of the `declared` shape turned out to be.


def observe(
    snapshot: Snapshot, history: History, rules: Rules, now: float
) -> tuple[SchedulerView, list[GroupView]]:
    gone = snapshot.absent_since is not None and now - snapshot.absent_since >= NO_SCHEDULER_AFTER
    recent = snapshot.read_at is not None and now - snapshot.read_at <= STALE_AFTER
    reading = snapshot.reading if snapshot.reading and recent and not gone else _NOTHING
    present = reading is not _NOTHING
    good = present and not snapshot.error
    matched, unmapped = match_workers((p for group in snapshot.groups for p in group.pods), reading.workers)
    since = snapshot.unbroken_since if good else None
    scheduler = SchedulerView(snapshot, reading, present, gone, good or gone, since, unmapped)

    views, asks, aside = [], bool(reading.shrinks), reading.shrinks.pods if reading.shrinks else {}
    for group in snapshot.groups:
        told, past = snapshot.told.get(group.uid, Told()), history.groups.get(group.uid, {})
        view = GroupView(
            group, group.hpa, scheduler, rules, told, now, past, Clocks(), group.shape, group.has_drain, asks
        )
        view.clocks.deadlines.update(item for item in view.recall(Clocks).deadlines.items() if item[1] > now)
        view.clocks.zeros.update(item for item in view.recall(Clocks).zeros.items() if view.lately(item[0]))
        for pod in group.pods:
            each = PodView(pod, matched.get(pod.uid, ()), aside.get(pod.uid, ""))
            (view.draining if pod.terminating else view.active).append(each)
        view.workers = [worker for each in view.active for worker in each.workers]
        # With either of two watches behind, the wrong size would be guarded, and unmarked pods could go.
        outnumbered = len(view.active) > max(group.replicas, group.status_replicas) and not group.sized_by
        view.watch_lags = outnumbered and view.timer("outnumbered") >= WATCH_LAG
        follow_starts(view)
        _settle_shape(view)
        judge_drain(view, count_losses(view))
        judge_pods(view)
        views.append(view)
    return scheduler, views


def _settle_shape(view: GroupView) -> None:
    """Annotations win, then what real workers report, then the template."""
    declared, past = view.group.shape, view.recall(Shapes)
    observed = _newest_shape(view) or (past.observed if past.declared == declared else None)
    view.remember(Shapes(declared, observed))
    if observed and observed != declared:
        view.shape = replace(observed, **{name: getattr(declared, name) for name in view.group.stated})
    view.needs_probe = view.scheduler.reading.source == "stock" and bool(view.shape.resources)


def _newest_shape(view: GroupView) -> PodShape | None:
    """Only the newest ReplicaSet's pods show what the next pod will be."""
    *_, owner = max([(each.pod.created, each.pod.name, each.pod.owner) for each in view.active], default=[""])
    crews = [(len(each.workers), each.pod.name, each) for each in view.active if each.pod.owner == owner]
    if not crews or not (workers := max(crews)[2].workers):
        return None
    declared, worker = view.group.shape, min(workers, key=lambda worker: worker.name)
    processes, memory = max(len(workers), declared.processes or 1), worker.memory_limit or declared.memory
    return PodShape(processes, worker.threads, memory, worker.resources, declared.accelerated)
