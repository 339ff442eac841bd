"""What to tell a probe: which pods to set aside, who gets which, what is on its way and what is not."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dask_hpa import text
from dask_hpa.model.advice import Advice, Answer, Coming, Leaver
from dask_hpa.model.status import Status
from dask_hpa.policy.demand.clients import PlacedRequest, unjoined_processes
from dask_hpa.policy.demand.tasks import shape_of, slots_per_pod
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.inputs import Snapshot, Told
from dask_hpa.policy.observe.matching import addresses_of
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.shrink.steps import needs_lock
from dask_hpa.policy.tuning import STALE_AFTER
from dask_hpa.reasons import Cause, Reason, Role

MOST_UNFIT, MOST_OFFERS = 16, 8


def advise(
    allocation: Allocation, snapshot: Snapshot, of: dict[GroupView, Status], chosen: Sequence[PodView]
) -> Advice | None:
    """None if there is nothing to say."""
    reading, rules = allocation.reading, allocation.rules
    told = {view: snapshot.told.get(view.group.uid, Told()) for view in of}
    locks = tuple(view.group.uid for view in of if view.asks and needs_lock(view, told[view], allocation.now))
    shrinking = reading.shrinks and (chosen or locks or reading.shrinks.pods or reading.shrinks.locks)
    if not allocation.fresh or not (shrinking or reading.waits.listening):
        return None
    unfit = tuple(_unfit(allocation))[:MOST_UNFIT]
    offers = (f"{view.group.name} has {text.needs(view.shape.resources)}" for view in list(of)[:MOST_OFFERS])
    return Advice(
        reading.scheduler_id,
        reading.waits.turn,
        tuple(_answer(placed, of) for placed in allocation.clients.requests),
        tuple(filter(None, (_coming(view, status, allocation) for view, status in of.items()))),
        unfit,
        ", ".join(offers) if unfit else "",
        sender=rules.replica,
        aside=tuple(_leavers(allocation.groups, chosen)) if reading.shrinks else None,
        locks=locks,
        lease=STALE_AFTER + max(each.lag for each in told.values()),  # No number outlives it.
    )


def _leavers(groups: Sequence[GroupView], chosen: Sequence[PodView]) -> Iterator[Leaver]:
    """A pod that is being deleted stays aside. An address that pods share names none of them."""
    uids = {each.pod.uid for each in chosen if each.pod.scheduled}
    users = Counter(host for view in groups for pod in view.group.pods for host in addresses_of(pod))
    for view in groups:
        for each in (*view.active, *view.draining):
            if (pod := each.pod).uid in uids or (pod.terminating and each.aside):
                hosts = tuple(sorted(host for host in addresses_of(pod) if users[host] == 1))
                yield Leaver(pod.uid, view.group.uid, pod.name, tuple(w.name for w in each.workers), hosts)


def _unfit(allocation: Allocation) -> Iterator[dict[str, float]]:
    for shape in sorted({shape_of(kind.resources) for kind in allocation.reading.kinds if kind.unstarted}):
        if not any(slots_per_pod(view.shape, shape) for view in allocation.groups):
            yield dict(shape)


def _coming(view: GroupView, status: Status, allocation: Allocation) -> Coming | None:
    pods = max(view.group.replicas, min(status.served or 0, view.most_pods))
    if view.blocked or status.has(Cause.IMAGE_PULL):
        pods = 0 if status.has(Cause.IMAGE_PULL) else view.usable
    elif status.has(Cause.TOLERANCE) or status.has(Cause.HPA_INACTIVE):
        pods = view.group.replicas
    workers = max(0, pods - view.counts.joined) * (view.shape.processes or 1)
    workers += sum(unjoined_processes(view, each) for each in view.active)
    if (status.wanted or 0) >= view.group.replicas:  # Those that are aside are about to come back.
        workers += sum(len(each.workers) for each in view.active if each.aside)
    prices = Prices.of(view, allocation.rules)
    return Coming(workers, view.shape.resources, 2 * (prices.startup + prices.period)) if workers else None


def _answer(placed: PlacedRequest, statuses: dict[GroupView, Status]) -> Answer:
    request, view = placed.request, placed.view
    if view is None:
        return Answer(request.id, refusal=placed.refusal)
    name, status = view.group.name, statuses[view]
    if placed.refusal:
        fits = view.group.hpa is None or request.pods <= view.group.hpa.maximum
        why = _first(status, Role.STANDSTILL) if fits else None
        return Answer(
            request.id, name, refusal=f"{placed.refusal}: {_worded(why)}" if why else placed.refusal
        )

    known = set(request.workers)

    def is_ours(each: PodView) -> bool:
        return any(worker.name in known for worker in each.workers)

    def is_working(each: PodView) -> bool:
        running = bool(each.workers) and all(worker.status == "running" for worker in each.workers)
        return running and not unjoined_processes(view, each)

    # Pods that stay anyway are the cheapest to keep.
    able = [each for each in view.active if is_ours(each) or is_working(each)]
    chosen = sorted(able, key=lambda each: (not is_ours(each), -each.tier, each.pod.name))[: request.pods]
    workers = tuple(worker.name for each in chosen for worker in each.workers)
    ready = sum(all(worker.name in known for worker in each.workers) for each in chosen)
    why = _first(status, Role.SHORTFALL) if len(chosen) < request.pods else None
    if why and _is_final(why, view, request.pods, statuses):
        return Answer(request.id, name, workers, ready, refusal=_worded(why))
    why = why or _first(status, Role.STANDSTILL, Role.DELAY)
    return Answer(
        request.id,
        name,
        workers,
        ready,
        note=why.cause.summary if why else "",
        threads=_most_threads(list(statuses)),
    )


def _most_threads(views: Sequence[GroupView]) -> int:
    """Tasks that need nothing start no GPU pod while there is another kind."""
    plain = [view for view in views if not view.shape.accelerated] or views
    return sum(view.most_pods * (view.shape.processes or 1) * (view.shape.threads or 1) for view in plain)


def _is_final(why: Reason, view: GroupView, pods: int, statuses: dict[GroupView, Status]) -> bool:
    if why.cause is Cause.QUEUED:
        return False
    if why.cause is Cause.IMAGE_PULL:
        return True
    if why.cause is Cause.QUOTA and any(map(_frees_quota, statuses.values())):
        return False
    return bool(view.blocked) and view.usable < pods


def _frees_quota(status: Status) -> bool:
    spare = status.wanted is not None and max(status.wanted, status.minimum or 0) < status.counts.joined
    return bool(status.counts.draining) or (spare and not _first(status, Role.STANDSTILL))


def _first(status: Status, *roles: Role) -> Reason | None:
    return next((reason for reason in status.reasons if reason.cause.role in roles), None)


def _worded(reason: Reason) -> str:
    whole = reason.message if reason.finding or not reason.cure else f"{reason.message}; {reason.cure}"
    return text.printable(whole, 900)
