"""What to tell a probe: which pods to set aside, who gets which, what is on its way and what is not."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from dask_hpa import text
from dask_hpa.model.advice import Advice, Answer, Coming, Leaver
from dask_hpa.model.reading import Reading, Request
from dask_hpa.model.status import Status
from dask_hpa.policy.demand.clients import place_request, unjoined_processes
from dask_hpa.policy.demand.tasks import shape_of, slots_per_pod
from dask_hpa.policy.observe.matching import addresses_of
from dask_hpa.policy.observe.views import GroupView, PodView
from dask_hpa.policy.shrink.steps import needs_lock
from dask_hpa.policy.tuning import STALE_AFTER
from dask_hpa.reasons import Cause, Reason, Role

MOST_UNFIT, MOST_OFFERS = 16, 8


def advise(reading: Reading, of: dict[GroupView, Status], chosen: Sequence[PodView]) -> Advice | None:
    """None if there is nothing to say."""
    locks = tuple(view.group.uid for view in of if needs_lock(view))
    shrinking = reading.shrinks and (chosen or locks or reading.shrinks.pods or reading.shrinks.locks)
    if not (shrinking or reading.waits.listening):
        return None
    shapes = sorted({shape_of(kind.resources) for kind in reading.kinds if kind.unstarted})
    unfit = [dict(shape) for shape in shapes if not any(slots_per_pod(view.shape, shape) for view in of)]
    offers = (f"{view.group.name} has {text.needs(view.shape.resources)}" for view in list(of)[:MOST_OFFERS])
    return Advice(
        reading.scheduler_id,
        reading.waits.turn,
        tuple(_answer(request, of) for request in reading.waits.requests),
        tuple(filter(None, map(_coming, of, of.values()))),
        tuple(unfit[:MOST_UNFIT]),
        ", ".join(offers) if unfit else "",
        sender=next(iter(of)).rules.replica,
        aside=tuple(_leavers(of, chosen)) if reading.shrinks else None,
        locks=locks,
        lease=STALE_AFTER + max(view.told.lag for view in of),  # No number outlives it.
    )


def _leavers(groups: Collection[GroupView], chosen: Sequence[PodView]) -> Iterator[Leaver]:
    """A pod that is being deleted stays aside. An address that pods share names none of them."""
    uids = {each.pod.uid for each in chosen if each.pod.scheduled}
    users = Counter(host for view in groups for pod in view.group.pods for host in addresses_of(pod))
    for view in groups:
        for each in (*view.active, *view.draining):
            if (pod := each.pod).uid in uids or (pod.terminating and each.aside):
                hosts = tuple(sorted(host for host in addresses_of(pod) if users[host] == 1))
                yield Leaver(pod.uid, view.group.uid, pod.name, tuple(w.name for w in each.workers), hosts)


def _coming(view: GroupView, status: Status) -> Coming | None:
    pods = max(view.group.replicas, min(status.served or 0, view.most_pods))
    if view.blocked or status.has(Cause.IMAGE_PULL):
        pods = 0 if status.has(Cause.IMAGE_PULL) else view.usable
    elif status.has(Cause.TOLERANCE) or status.has(Cause.HPA_INACTIVE):
        pods = view.group.replicas
    workers = max(0, pods - view.counts.joined) * (view.shape.processes or 1)
    workers += sum(unjoined_processes(view, each) for each in view.active)
    if (status.wanted or 0) >= view.group.replicas:  # Those that are aside are about to come back.
        workers += sum(len(each.workers) for each in view.active if each.aside)
    patience = 2 * (view.expected_startup + view.rules.hpa_period)
    return Coming(workers, view.shape.resources, patience) if workers else None


def _answer(request: Request, statuses: dict[GroupView, Status]) -> Answer:
    view, refusal = place_request(request, list(statuses))
    if view is None:
        return Answer(request.id, refusal=refusal)
    name, status, known = view.group.name, statuses[view], set(request.workers)
    if refusal:
        why = (
            _first(status, Role.STANDSTILL) if view.hpa is None or request.pods <= view.hpa.maximum else None
        )
        return Answer(request.id, name, refusal=f"{refusal}: {_worded(why)}" if why else refusal)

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
    if why and _is_final(why.cause, view, request.pods, statuses.values()):
        return Answer(request.id, name, workers, ready, refusal=_worded(why))
    why = why or _first(status, Role.STANDSTILL, Role.DELAY)
    # Tasks that need nothing start no GPU pod while there is another kind.
    plain = [other for other in statuses if not other.shape.accelerated] or statuses
    threads = sum(
        other.most_pods * (other.shape.processes or 1) * (other.shape.threads or 1) for other in plain
    )
    return Answer(request.id, name, workers, ready, why.cause.summary if why else "", threads=threads)


def _is_final(cause: Cause, view: GroupView, pods: int, statuses: Collection[Status]) -> bool:
    passes = cause is Cause.QUEUED or (cause is Cause.QUOTA and any(map(_frees_quota, statuses)))
    return cause is Cause.IMAGE_PULL or (not passes and bool(view.blocked) and view.usable < pods)


def _frees_quota(status: Status) -> bool:
    spare = status.wanted is not None and max(status.wanted, status.minimum or 0) < status.counts.joined
    return bool(status.counts.draining) or (spare and not _first(status, Role.STANDSTILL))


def _first(status: Status, *roles: Role) -> Reason | None:
    return next((reason for reason in status.reasons if reason.cause.role in roles), None)


def _worded(reason: Reason) -> str:
    whole = reason.message if reason.finding or not reason.cure else f"{reason.message}; {reason.cure}"
    return text.printable(whole, 900)
