"""A group's status: its numbers, and the reasons for them."""

from collections.abc import Iterator

from msgspec.structs import replace

from dask_hpa import text
from dask_hpa.model.status import PodVerdict, Status
from dask_hpa.policy.demand.load import Loads
from dask_hpa.policy.explain import pod_reasons, setup_reasons
from dask_hpa.policy.explain.size_reasons import of_size
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.shrink.order import best_order
from dask_hpa.policy.shrink.steps import Shrink
from dask_hpa.policy.tuning import STALE_AFTER
from dask_hpa.reasons import Cause, Reason, because, ranked

SIZED_ELSEWHERE = "{} sets its size, and an HPA can't"


def status_of(view: GroupView, loads: Loads, shrink: Shrink | None) -> Status:
    """With no `shrink` nothing is served: the size is unknown, or the group's platform sets it."""
    group, hpa, snapshot = view.group, view.hpa, view.scheduler.snapshot
    load, sizing = loads.get(view) if view.can_be_sized else None, list[Reason]()
    if load and shrink:
        sizing += load.reasons
        sizing += of_size(view, hpa, shrink, loads) if hpa and not group.frozen else ()
    reasons = ranked(_found(view), sizing, pod_reasons.seen_by_kubernetes(view))
    error = _surge_error(view, loads[view].wanted, shrink.served) if shrink else reasons[0].message
    judged = load or (view in loads and group.sized_by and not group.problem)
    return replace(
        Status.undecided(group),
        wanted=load.wanted if load else None,
        served=shrink.served if shrink and not error else None,
        error=SIZED_ELSEWHERE.format(group.sized_by) if group.sized_by else error,
        read_at=snapshot.read_at,
        expires=(view.now if view.scheduler.gone else snapshot.read_at or 0) + STALE_AFTER,
        source=snapshot.reading.source if snapshot.reading else "",
        asks=view.asks,
        abilities=snapshot.reading.abilities if snapshot.reading else (),
        reasons=reasons,
        counts=view.counts,
        shares=tuple(load.shares if load else ()),
        floors=tuple(load.floors if load else ()),
        data_bytes=load.bytes if load else 0,
        target_duration=group.settings.target_duration,
        startup=view.startup,
        hpa=hpa.name if hpa else "",
        minimum=view.minimum,
        maximum=hpa.maximum if hpa else None,
        window=hpa.down_window if hpa else None,
        window_ends=shrink.window.ends if shrink else None,
        pods=tuple(map(_verdict, (*best_order(view), *view.draining))) if judged else (),
        losses=view.losses,
    )


def _surge_error(view: GroupView, wanted: int, served: int) -> str:
    """Given a number within its tolerance, the HPA would take a rollout's surge for the size to keep."""
    group, tolerance = view.group, view.hpa.down_tolerance if view.hpa else 0
    surges = group.replicas < group.status_replicas <= served + tolerance * group.status_replicas
    held = surges and (group.frozen or served > wanted)
    return f"it is held at {text.count(group.replicas, 'pod')} during a rollout" if held else ""


def _found(view: GroupView) -> Iterator[Reason]:
    """The reasons that don't depend on the size."""
    group, scheduler = view.group, view.scheduler
    yield from setup_reasons.of_settings(group)
    if group.sized_by:
        yield because(Cause.SIZED_ELSEWHERE, SIZED_ELSEWHERE.format(group.sized_by))
        if view.may_hide_a_worker:
            yield because(Cause.UNMAPPED, "its scheduler has workers of no known pod, so no pod is reaped")
    else:
        yield from (*setup_reasons.of_scaling(view), *view.news)
    if scheduler.present:
        yield from pod_reasons.seen_by_the_scheduler(view)
    elif scheduler.gone:
        yield because(Cause.NO_SCHEDULER, "its scheduler has had no Running pod for 10 min")
    else:
        snapshot, so = scheduler.snapshot, "no pod is judged" if group.sized_by else "the size is held"
        why = snapshot.error or "it has not been read yet"
        if snapshot.trouble == "starting":
            yield because(Cause.SCHEDULER_STARTING, f"its scheduler is starting, so {so}")
        elif snapshot.trouble == "kubernetes":
            yield because(Cause.WATCH_BEHIND, f"the adapter's view of Kubernetes is behind, so {so}: {why}")
        else:
            yield because(Cause.STALE_SCHEDULER, f"its scheduler gives no reading, so {so}: {why}")


def _verdict(each: PodView) -> PodVerdict:
    tasks = size = 0
    for worker in each.workers:
        tasks += worker.seceded + sum([running.tasks for running in worker.running])
        size += worker.bytes
    return PodVerdict(each.pod.name, each.activity, each.tier, each.pod.cost, tasks, size, bool(each.aside))
