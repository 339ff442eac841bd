"""The path to a size, for all groups of one scheduler: observe, demand, forecast, floors, shrink, actions."""

import math

from msgspec.structs import replace

from dask_hpa.model.decision import Decision
from dask_hpa.model.reading import Reading
from dask_hpa.policy.actions.advice import advise
from dask_hpa.policy.actions.quota import track_yielding
from dask_hpa.policy.actions.reaping import to_reap
from dask_hpa.policy.actions.writes import writes, writes_in_doubt
from dask_hpa.policy.explain.status import sized_status, unsized_status
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.inputs import History, Rules, Snapshot, Told, lasted
from dask_hpa.policy.observe.group import Observation, observe
from dask_hpa.policy.observe.matching import match_workers
from dask_hpa.policy.observe.views import PodView
from dask_hpa.policy.observe.watch_lag import watch_lag
from dask_hpa.policy.shrink.steps import shrink
from dask_hpa.policy.size import claim_floors, share_out
from dask_hpa.policy.tuning import NO_SCHEDULER_AFTER, STALE_AFTER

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
    restricted, advice = history.known_restricted, None
    if reading is _NOTHING and not gone:
        decisions = [
            Decision(unsized_status(s, snapshot, None, now), writes_in_doubt(s.view)) for s in observed
        ]
    else:
        allocation, restricted = share_out(views, reading, unmapped, restricted, fresh or gone, rules, now)
        decided = [_decide(seen, snapshot, allocation) for seen in observed]
        decisions = [
            _with_reaping(d, seen, allocation) for seen, (d, _) in zip(observed, decided, strict=True)
        ]
        statuses = {view: decision.status for view, decision in zip(views, decisions, strict=True)}
        advice = advise(allocation, snapshot, statuses, [each for _, chosen in decided for each in chosen])
    memories = {view.group.uid: view.memory() for view in views}
    return decisions, History(memories, restricted, advice, min((v.due for v in views), default=math.inf))


def _decide(seen: Observation, snapshot: Snapshot, allocation: Allocation) -> tuple[Decision, list[PodView]]:
    """With the pods that are to go."""
    view, group, now = seen.view, seen.view.group, allocation.now
    lag = None if group.sized_by else watch_lag(view, now)
    if view.needs_probe or group.problem or lag:
        return Decision(unsized_status(seen, snapshot, allocation, now, lag), writes_in_doubt(view)), []
    track_yielding(view, allocation)
    floors, reasons = claim_floors(view, allocation)
    if group.sized_by:  # Its platform sets its size. Its pods are judged and may be reaped, and no more.
        return Decision(sized_status(seen, snapshot, allocation, floors, reasons, None)), []
    wanted = max(floor.pods for floor in floors)
    step = shrink(view, wanted, snapshot.told.get(group.uid, Told()), allocation)
    status = sized_status(seen, snapshot, allocation, floors, reasons, step)
    return Decision(status, writes(view, wanted, step, allocation)), step.chosen


def _with_reaping(decision: Decision, seen: Observation, allocation: Allocation) -> Decision:
    certain = allocation.fresh and allocation.has_scheduler and not allocation.unmapped
    if certain and not seen.view.group.frozen and decision.status.is_judged(allocation.now):
        pod = to_reap(seen.view, allocation.rules, allocation.now)
        return replace(decision, actions=replace(decision.actions, reap=pod)) if pod else decision
    return decision
