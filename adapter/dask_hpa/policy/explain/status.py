"""Fill in the parts of a status that every way of deciding shares."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from dask_hpa.model.status import Floor, PodVerdict, Status
from dask_hpa.policy.explain import pod_reasons
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.inputs import STALE_AFTER, Snapshot
from dask_hpa.policy.observe.group import Observation
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.shrink.order import intended_order
from dask_hpa.reasons import Cause, Reason, because, ranked


def described(seen: Observation, snapshot: Snapshot, reasons: Iterable[Reason]) -> Status:
    """The part that needs no reading."""
    view, hpa = seen.view, seen.view.group.hpa
    return replace(
        Status.undecided(view.group),
        read_at=snapshot.read_at,
        expires=(snapshot.read_at or 0) + STALE_AFTER,
        source=snapshot.reading.source if snapshot.reading else "",
        reasons=ranked(reasons, pod_reasons.seen_by_kubernetes(view)),
        counts=view.counts,
        target_duration=view.group.settings.target_duration,
        startup=view.startup,
        hpa=hpa.name if hpa else "",
        minimum=view.minimum,
        maximum=hpa.maximum if hpa else None,
        window=hpa.down_window if hpa else None,
        changes=seen.changes,
        losses=seen.losses,
    )


def with_floors(status: Status, view: GroupView, allocation: Allocation, floors: Sequence[Floor]) -> Status:
    pods = {floor.name: floor.pods for floor in floors}
    return replace(
        status,
        wanted=max(pods.values()),
        floors=tuple(floors),
        for_work=pods["work"],
        for_held=pods["held"],
        for_data=pods["data"],
        shares=tuple(allocation.work[view].shares),
        data_bytes=allocation.data[view].bytes,
        pods=verdicts(view),
    )


def verdicts(view: GroupView) -> tuple[PodVerdict, ...]:
    return tuple(map(_verdict, (*intended_order(view.active), *view.draining)))


def no_reading(snapshot: Snapshot, consequence: str) -> Reason:
    why = snapshot.error or "it has not been read yet"
    if snapshot.trouble == "starting":
        return because(Cause.SCHEDULER_STARTING, f"its scheduler is starting, so {consequence}")
    if snapshot.trouble == "kubernetes":
        return because(
            Cause.WATCH_BEHIND, f"the adapter's view of Kubernetes is behind, so {consequence}: {why}"
        )
    return because(Cause.STALE_SCHEDULER, f"its scheduler gives no reading, so {consequence}: {why}")


def _verdict(each: PodView) -> PodVerdict:
    tasks = size = 0
    for worker in each.workers:
        size += worker.bytes
        tasks += worker.seceded
        for running in worker.running:
            tasks += running.tasks
    return PodVerdict(each.pod.name, each.activity, each.tier, each.pod.cost, tasks, size)
