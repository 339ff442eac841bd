"""A group's status: its numbers, and the reasons for them."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from dask_hpa import text
from dask_hpa.model.cluster import Group
from dask_hpa.model.status import Floor, PodVerdict, Status
from dask_hpa.policy.explain import pod_reasons, setup_reasons, shrink_reasons
from dask_hpa.policy.explain.limit_reasons import of_limits
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.inputs import Snapshot
from dask_hpa.policy.observe.group import Observation
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.shrink.order import best_order
from dask_hpa.policy.shrink.steps import Shrink
from dask_hpa.policy.tuning import STALE_AFTER
from dask_hpa.reasons import Cause, Reason, because, ranked


def unsized_status(
    seen: Observation,
    snapshot: Snapshot,
    allocation: Allocation | None,
    now: float,
    lag: Reason | None = None,
) -> Status:
    """With no allocation, there is no reading."""
    view, group = seen.view, seen.view.group
    why = None if group.problem else lag
    if allocation is None:
        why = _no_reading(snapshot, "no pod is judged" if group.sized_by else "the size is held")
    elif view.needs_probe and not group.sized_by:
        finding = "a scheduler without the probe can't size a group with resources"
        why = because(Cause.NEEDS_PROBE, finding, "attach it with --probe")
    status = _status(seen, snapshot, allocation, [why] if why else [], now)
    if group.sized_by:
        return replace(status, pods=_verdicts(view) if allocation and not group.problem else ())
    return replace(status, error=status.reasons[0].message)


def sized_status(
    seen: Observation,
    snapshot: Snapshot,
    allocation: Allocation,
    floors: Sequence[Floor],
    of_floors: Sequence[Reason],
    shrink: Shrink | None,
) -> Status:
    """With no shrink, its platform sizes the group."""
    view, group = seen.view, seen.view.group
    work, wanted = allocation.work[view], max(floor.pods for floor in floors)
    reasons = list(of_floors) if shrink else []
    ends = None
    if shrink and group.hpa and not group.frozen:
        if not wanted or group.replicas > group.hpa.minimum:  # Or no window would bring it lower.
            ends = shrink.window.ends
        delay = shrink_reasons.of_shrink(view, shrink, allocation)
        waits = ends is not None and ends > allocation.now and not delay
        reasons += [delay] if delay else []
        reasons += shrink_reasons.of_quota(view, allocation)
        reasons += of_limits(view, work, wanted, waits, allocation.rules)
    status = replace(
        _status(seen, snapshot, allocation, reasons, allocation.now),
        wanted=wanted,
        floors=tuple(floors),
        shares=tuple(work.shares),
        data_bytes=allocation.data[view].bytes,
        pods=_verdicts(view),
    )
    if shrink is None:
        return status
    error = _surge_error(group, shrink.served) if group.frozen or shrink.served > wanted else ""
    served = None if error else shrink.served
    return replace(status, served=served, error=error, window_ends=ends)


def _surge_error(group: Group, served: int) -> str:
    """Given a number within its tolerance, the HPA would take a rollout's surge for the size to keep."""
    tolerance = group.hpa.down_tolerance if group.hpa else 0
    if group.replicas < group.status_replicas <= served + tolerance * group.status_replicas:
        return f"it is held at {text.count(group.replicas, 'pod')} during a rollout"
    return ""


def _status(
    seen: Observation,
    snapshot: Snapshot,
    allocation: Allocation | None,
    reasons: Iterable[Reason],
    now: float,
) -> Status:
    view, group, hpa = seen.view, seen.view.group, seen.view.group.hpa
    gone = allocation is not None and not allocation.has_scheduler
    return replace(
        Status.undecided(group),
        error=_sized_elsewhere(group) if group.sized_by else "",
        read_at=snapshot.read_at,
        expires=(now if gone else snapshot.read_at or 0) + STALE_AFTER,
        source=snapshot.reading.source if snapshot.reading else "",
        asks=view.asks,
        abilities=snapshot.reading.abilities if snapshot.reading else (),
        reasons=ranked(_found(seen, allocation), reasons, pod_reasons.seen_by_kubernetes(view)),
        counts=view.counts,
        target_duration=group.settings.target_duration,
        startup=view.startup,
        hpa=hpa.name if hpa else "",
        minimum=view.minimum,
        maximum=hpa.maximum if hpa else None,
        window=hpa.down_window if hpa else None,
        losses=seen.losses,
    )


def _found(seen: Observation, allocation: Allocation | None) -> Iterator[Reason]:
    """The reasons that don't depend on the size."""
    view, group = seen.view, seen.view.group
    yield from setup_reasons.of_settings(group, "allow reaping" if group.sized_by else "scale")
    if group.sized_by:
        yield because(Cause.SIZED_ELSEWHERE, _sized_elsewhere(group))
        if allocation and view.may_hide_a_worker:
            yield because(Cause.UNMAPPED, "its scheduler has workers of no known pod, so no pod is reaped")
    else:
        yield from setup_reasons.of_scaling(view, allocation.unmapped if allocation else 0)
        yield from (*seen.reasons, *(allocation.reasons if allocation else ()))
    if allocation and allocation.has_scheduler:
        yield from pod_reasons.seen_by_the_scheduler(view)
        yield from () if allocation.reading.tasks_move else pod_reasons.of_unmovable_tasks(view)
    elif allocation:
        yield because(Cause.NO_SCHEDULER, "its scheduler has had no Running pod for 10 min")


def _sized_elsewhere(group: Group) -> str:
    return f"{group.sized_by} sets its size, and an HPA can't"


def _no_reading(snapshot: Snapshot, consequence: str) -> Reason:
    why = snapshot.error or "it has not been read yet"
    if snapshot.trouble == "starting":
        return because(Cause.SCHEDULER_STARTING, f"its scheduler is starting, so {consequence}")
    if snapshot.trouble == "kubernetes":
        return because(
            Cause.WATCH_BEHIND, f"the adapter's view of Kubernetes is behind, so {consequence}: {why}"
        )
    return because(Cause.STALE_SCHEDULER, f"its scheduler gives no reading, so {consequence}: {why}")


def _verdicts(view: GroupView) -> tuple[PodVerdict, ...]:
    return tuple(map(_verdict, (*best_order(view), *view.draining)))


def _verdict(each: PodView) -> PodVerdict:
    tasks = size = 0
    for worker in each.workers:
        size += worker.bytes
        tasks += worker.seceded
        for running in worker.running:
            tasks += running.tasks
    return PodVerdict(each.pod.name, each.activity, each.tier, each.pod.cost, tasks, size, bool(each.aside))
