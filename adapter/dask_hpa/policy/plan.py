"""Plan all groups of one scheduler together."""

from collections.abc import Sequence

from msgspec.structs import replace

from dask_hpa.model.decision import Decision
from dask_hpa.model.reading import Reading, Worker
from dask_hpa.policy import scaled, watched
from dask_hpa.policy.actions.advice import advise
from dask_hpa.policy.actions.reaping import to_reap
from dask_hpa.policy.demand.clients import place_clients
from dask_hpa.policy.demand.tasks import count_demand
from dask_hpa.policy.explain import pod_reasons, setup_reasons
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.forecast.data import charge_data
from dask_hpa.policy.forecast.placement import place
from dask_hpa.policy.inputs import NO_SCHEDULER_AFTER, STALE_AFTER, History, Rules, Snapshot, lasted
from dask_hpa.policy.observe.group import Observation, observe
from dask_hpa.policy.observe.matching import match_workers
from dask_hpa.policy.observe.stock import unrestricted_part
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause, because

_NOTHING = Reading("", "probe")


def plan(snapshot: Snapshot, history: History, rules: Rules, now: float) -> tuple[list[Decision], History]:
    gone = lasted(snapshot.absent_since, NO_SCHEDULER_AFTER, now)
    recent = snapshot.read_at is not None and now - snapshot.read_at <= STALE_AFTER
    reading = snapshot.reading if snapshot.reading and recent and not gone else _NOTHING
    fresh = reading is not _NOTHING and not snapshot.error
    unbroken_since = snapshot.unbroken_since if fresh else None

    matched, unmapped = match_workers((p for group in snapshot.groups for p in group.pods), reading.workers)
    observed = [
        observe(
            group, history.groups.get(group.uid, {}), reading, matched, unmapped, unbroken_since, rules, now
        )
        for group in snapshot.groups
    ]
    views = [seen.view for seen in observed]
    allocation, known_restricted = None, history.known_restricted
    if reading is not _NOTHING or gone:
        allocation, known_restricted = _share_out(
            views, reading, unmapped, known_restricted, fresh or gone, rules, now
        )
    decisions = [_decide(seen, snapshot, allocation, gone) for seen in observed]
    advice = advise(allocation, [decision.status for decision in decisions])
    return decisions, History({view.group.uid: view.memory() for view in views}, known_restricted, advice)


def _share_out(
    views: Sequence[GroupView],
    reading: Reading,
    unmapped: Sequence[Worker],
    known_restricted: int,
    fresh: bool,
    rules: Rules,
    now: float,
) -> tuple[Allocation, int]:
    countable = unmapped
    if reading.source == "stock":
        reading, countable, known_restricted = unrestricted_part(reading, views, unmapped, known_restricted)
    else:
        known_restricted = 0
    demands = count_demand(reading.kinds, views, countable)
    # An unmapped worker that may be in one of our own pods is no extra capacity.
    doubtful = bool(unmapped) and any(map(setup_reasons.may_hide_a_worker, views))
    work, homeless = place(demands, reading, views, [] if doubtful else countable, rules, now)
    data = charge_data(views, work, reading.device_data, now)
    reasons = tuple(setup_reasons.of_tasks(homeless, reading.unplaced, reading.source == "stock"))
    allocation = Allocation(
        views, reading, work, data, reasons, len(unmapped), fresh, rules, now, place_clients(reading, views)
    )
    return allocation, known_restricted


def _decide(seen: Observation, snapshot: Snapshot, allocation: Allocation | None, gone: bool) -> Decision:
    view = seen.view
    decide = watched.decide if view.group.sized_by else scaled.decide
    if allocation is None:
        return decide(seen, snapshot, None, ())
    if gone:
        reason = because(Cause.NO_SCHEDULER, "its scheduler has had no Running pod for 10 min")
        decision = decide(seen, snapshot, allocation, [reason])
        return replace(decision, status=replace(decision.status, expires=allocation.now + STALE_AFTER))
    decision = decide(seen, snapshot, allocation, list(pod_reasons.seen_by_the_scheduler(view)))
    certain = (
        allocation.fresh
        and not allocation.unmapped
        and not view.group.frozen
        and decision.status.is_judged(allocation.now)
    )
    if certain and (pod := to_reap(view, allocation.rules, allocation.now)):
        return replace(decision, actions=replace(decision.actions, reap=pod))
    return decision
