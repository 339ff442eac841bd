"""Plan all groups of one scheduler together."""

from collections.abc import Iterable, Sequence
from copy import copy

from msgspec.structs import replace

from dask_hpa import text
from dask_hpa.model.decision import Activity, Cause, Change, Decision, PodVerdict, Reason, Tier
from dask_hpa.model.reading import Reading
from dask_hpa.policy import reasons, removal
from dask_hpa.policy.data import Data, charge_data
from dask_hpa.policy.demand import count_demand
from dask_hpa.policy.elsewhere import narrowed
from dask_hpa.policy.holds import Held, cross_zero, hold, within_tolerance
from dask_hpa.policy.inputs import (
    NO_SCHEDULER_AFTER,
    STALE_AFTER,
    GroupHistory,
    History,
    Rules,
    Snapshot,
    lasted,
    since,
)
from dask_hpa.policy.placement import Work, place
from dask_hpa.policy.roster import Roster, Seat, build_roster, match_workers
from dask_hpa.policy.stock import unrestricted_part

CHANGES_KEPT = 5
WATCH_LAG = 5.0  # Sound watches of a Deployment and of its pods agree sooner than this.
_NOTHING = Reading("", "probe")


def plan(snapshot: Snapshot, history: History, rules: Rules, now: float) -> tuple[list[Decision], History]:
    gone = lasted(snapshot.absent_since, NO_SCHEDULER_AFTER, now)
    recent = snapshot.read_at is not None and now - snapshot.read_at <= STALE_AFTER
    reading = snapshot.reading if snapshot.reading and recent and not gone else _NOTHING
    fresh = reading is not _NOTHING and not snapshot.error
    unbroken_since = snapshot.unbroken_since if fresh else None

    matched, unmapped = match_workers(snapshot.groups, reading.workers)
    rosters = []
    for group in snapshot.groups:
        past = copy(history.groups.get(group.uid)) or GroupHistory()
        rosters.append(
            build_roster(group, past, matched, unmapped, reading.kinds, unbroken_since, rules, now)
        )
        _note_size(rosters[-1], now)

    if reading is _NOTHING and not gone:
        why = snapshot.error or "it has not been read yet"
        stale = [Reason(Cause.STALE_SCHEDULER, f"its scheduler gives no reading, so the size is held: {why}")]
        unknown = [narrowed(_unknown(roster, snapshot, stale), roster, snapshot) for roster in rosters]
        return unknown, _remember(rosters, history.known_restricted)

    # A stranger that may be one of our own pods is no extra capacity.
    doubtful = any(s.blocked and s.activity is Activity.UNMAPPED for r in rosters for s in r.active)
    foreign, known_restricted = unmapped, 0
    if reading.source == "stock":
        reading, foreign, known_restricted = unrestricted_part(
            reading, rosters, unmapped, history.known_restricted
        )
    demands = count_demand(reading.kinds, rosters, foreign)
    work, homeless = place(demands, rosters, [] if doubtful else foreign, rules, now)
    for roster in rosters:
        idle = not work[roster.group.uid].now and not any(seat.tier is Tier.HELD for seat in roster.active)
        roster.history.idle_since = since(roster.history.idle_since, idle, now)
    data = charge_data(rosters, reading.device_data, now)

    shared = list(reasons.of_scheduler(homeless, reading.unplaced, reading.source == "stock"))
    if gone:
        shared.append(Reason(Cause.NO_SCHEDULER, "its scheduler has had no Running pod for 10 min"))
    decisions = []
    for roster in rosters:
        uid = roster.group.uid
        found = shared if gone else [*shared, *reasons.of_pods(roster, len(unmapped))]
        if roster.needs_probe and not roster.group.sized_by:
            why = "a scheduler without the probe can't size a group with resources; attach it with --probe"
            decision = _unknown(roster, snapshot, [Reason(Cause.NEEDS_PROBE, why), *found])
        elif roster.group.problem:
            decision = _unknown(roster, snapshot, found)
        elif lasted(roster.history.outnumbered_since, WATCH_LAG, now) and not roster.group.sized_by:
            # The gate would guard the wrong size, and let the HPA remove pods that have no mark.
            why = (
                "the adapter sees more pods than its Deployment counts, so the size is held until they agree"
            )
            decision = _unknown(roster, snapshot, [Reason(Cause.STALE_SCHEDULER, why), *found])
        else:
            may_write = (fresh or gone) and not roster.group.frozen
            decision = _decide(roster, work[uid], data[uid], snapshot, found, may_write, rules, now)
            if gone:
                decision = replace(decision, expires=now + STALE_AFTER)
            elif may_write and not unmapped:
                decision = replace(decision, reap=removal.to_reap(roster, rules, now))
        decisions.append(narrowed(decision, roster, snapshot))
    return decisions, _remember(rosters, known_restricted)


def _remember(rosters: Sequence[Roster], known_restricted: int) -> History:
    for roster in rosters:
        roster.history.replicas = roster.group.replicas
    return History({roster.group.uid: roster.history for roster in rosters}, known_restricted)


def _note_size(roster: Roster, now: float) -> None:
    past, size = roster.history, roster.group.replicas
    if past.replicas is not None and past.replicas != size:
        change = Change(now, past.replicas, size, reasons.of_change(roster, past.replicas))
        past.changes = (*past.changes, change)[-CHANGES_KEPT:]
    if (past.replicas, past.joined) != (size, roster.counts.joined):
        past.short_since = None
    past.joined = roster.counts.joined
    outnumbered = len(roster.active) > max(size, roster.group.status_replicas)
    past.outnumbered_since = since(past.outnumbered_since, outnumbered, now)


def _describe(roster: Roster, snapshot: Snapshot, found: Iterable[Reason]) -> Decision:
    """The part of a decision that needs no reading."""
    group, hpa = roster.group, roster.group.hpa
    return replace(
        Decision.undecided(group),
        read_at=snapshot.read_at,
        expires=(snapshot.read_at or 0) + STALE_AFTER,
        source=snapshot.reading.source if snapshot.reading else "",
        reasons=reasons.ranked(reasons.of_setup(roster), found),
        counts=roster.counts,
        target_duration=group.settings.target_duration,
        startup=roster.startup,
        hpa=hpa.name if hpa else "",
        minimum=roster.minimum,
        maximum=hpa.maximum if hpa else None,
        window=hpa.down_window if hpa else None,
        changes=roster.history.changes,
    )


def _unknown(roster: Roster, snapshot: Snapshot, found: Iterable[Reason]) -> Decision:
    past = roster.history
    past.served = past.zero_since = past.idle_since = past.short_since = past.gated_since = None
    decision = _describe(roster, snapshot, found)
    return replace(decision, error=decision.reasons[0].message)


def _decide(
    roster: Roster,
    work: Work,
    data: Data,
    snapshot: Snapshot,
    found: Iterable[Reason],
    may_write: bool,
    rules: Rules,
    now: float,
) -> Decision:
    group, past = roster.group, roster.history
    past.short_since = since(past.short_since, work.now > group.replicas, now)
    for_work = max(min(work.now, group.replicas), work.on_arrival)
    if roster.shape.threads is None or roster.shape.processes is None:
        for_work = min(for_work, max(1, group.replicas))  # The first pod will show its shape.
    for_held = sum(seat.tier is Tier.HELD for seat in roster.active)
    wanted = max(for_work, for_held, data.pods)

    held = hold(roster, wanted, rules, now)
    served, error = _to_serve(roster, held)
    past.served = served
    return replace(
        _describe(roster, snapshot, [*found, *reasons.of_size(roster, work, data, wanted, held, now)]),
        wanted=wanted,
        served=served,
        error=error,
        shares=tuple(work.shares),
        for_work=for_work,
        for_held=for_held,
        for_data=data.pods,
        data_bytes=data.bytes,
        window_ends=None if group.frozen else held.window_ends,
        pods=tuple(map(_verdict, (*removal.intended_order(roster.active), *roster.draining))),
        patches=removal.patches(roster, _costs(roster, held, rules, now), now) if may_write else (),
        cross_zero_to=cross_zero(roster, wanted, held.served, now) if may_write else None,
    )


def _to_serve(roster: Roster, held: Held) -> tuple[int | None, str]:
    group = roster.group
    served = group.replicas if group.frozen else held.served
    # Given a number within its tolerance, the HPA adopts a rollout's surge, and a hold would then follow it.
    tolerance = group.hpa.down_tolerance if group.hpa else 0
    adopts_surge = group.replicas < group.status_replicas <= served + tolerance * group.status_replicas
    if adopts_surge and (group.frozen or held.gated):
        return None, f"it is held at {text.count(group.replicas, 'pod')} during a rollout"
    return served, ""


def _costs(roster: Roster, held: Held, rules: Rules, now: float) -> dict[str, Tier]:
    if (size := held.shrink_to) is None:
        return {}
    near = held.window_ends is not None and held.window_ends - now <= rules.hpa_period
    return removal.marks(roster, held.order, size, near and not within_tolerance(roster, size), now)


def _verdict(seat: Seat) -> PodVerdict:
    tasks = size = 0
    for worker in seat.workers:
        size += worker.bytes
        tasks += worker.seceded
        for running in worker.running:
            tasks += running.tasks
    return PodVerdict(seat.pod.name, seat.activity, seat.tier, seat.pod.cost, tasks, size)
