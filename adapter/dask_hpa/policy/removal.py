"""Who would go in a shrink, and the annotations that put the right pods first."""

from collections.abc import Sequence

from dask_hpa import names
from dask_hpa.model.decision import Activity, PodPatch, Tier
from dask_hpa.policy.inputs import Rules, lasted
from dask_hpa.policy.roster import Roster, Seat

REMARK_AFTER = 10.0
MARKS_PER_FALL = 2
NEW_FALL_AFTER = 900.0
RELEASE_AFTER = 30.0  # Protection outlasts the gaps between tasks.

_PHASES = {"Pending": 0, "Unknown": 1}


def _standing(seat: Seat) -> tuple[bool, int, bool]:
    """What the ReplicaSet looks at before the cost."""
    pod = seat.pod
    return pod.scheduled, _PHASES.get(pod.phase, 2), pod.ready_since is not None


def real_order(seats: Sequence[Seat]) -> list[Seat]:
    """The ReplicaSet's order under the present costs, with every tie going the worst way."""
    return sorted(seats, key=lambda seat: (_standing(seat), seat.pod.cost or 0, -seat.tier, seat.pod.name))


def intended_order(seats: Sequence[Seat]) -> list[Seat]:
    return sorted(seats, key=lambda seat: (_standing(seat), seat.tier, seat.pod.cost or 0, seat.pod.name))


def in_rollout(roster: Roster) -> bool:
    """Costs compare only within one ReplicaSet, and pods without our label are out of sight."""
    owners = {seat.pod.owner for seat in roster.active}
    mixed = len(owners) > 1 and any(seat.tier is Tier.HELD for seat in roster.active)
    return mixed or roster.group.status_replicas > len(roster.active)


def safe_size(roster: Roster, order: Sequence[Seat]) -> int:
    """The least size that removes no held pod, and no busy one that has yet to be ranked."""
    if in_rollout(roster):
        return roster.group.replicas
    for position, seat in enumerate(order):
        if seat.tier is Tier.HELD or (seat.tier is Tier.BUSY and seat.pod.cost is None):
            return min(roster.group.replicas, len(order) - position)
    return 0


def is_contested(seat: Seat) -> bool:
    return seat.pod.our_cost is not None and seat.pod.cost != seat.pod.our_cost


def marks(roster: Roster, order: Sequence[Seat], size: int, due: bool, now: float) -> dict[str, Tier]:
    """Costs to write, by pod UID, for a shrink to `size`.

    A cost is written once, and again only if it would pick a wrong victim. Short tasks hop between
    pods all the time, so a mistake among removable pods waits until the shrink is `due`, and is mended
    only once: the drain makes it harmless.
    """
    victims = max(0, len(order) - size)
    misplaced, cheapest_behind = False, Tier.HELD
    for position in reversed(range(len(order))):
        seat = order[position]
        if position < victims and seat.tier > cheapest_behind and (due or seat.tier is Tier.HELD):
            misplaced = True
        cheapest_behind = min(cheapest_behind, seat.tier)

    costs = {}
    for seat in order:
        pod = seat.pod
        if is_contested(seat) or pod.cost == seat.tier:
            continue
        past = roster.history.pods[pod.uid]
        settled = now - past.cost_since >= (REMARK_AFTER if past.marks < MARKS_PER_FALL else NEW_FALL_AFTER)
        crosses_held = Tier.HELD in (seat.tier, pod.cost)
        if pod.our_cost is None or (misplaced and (crosses_held or (due and settled))):
            costs[pod.uid] = seat.tier
    return costs


def patches(roster: Roster, costs: dict[str, Tier], now: float) -> tuple[PodPatch, ...]:
    history, protect = roster.history, roster.group.settings.protect_busy
    busy_at, found = {}, []
    for seat in roster.active:
        pod = seat.pod
        changes: dict[str, str | None] = {}
        if pod.uid in costs:
            changes = dict.fromkeys((names.DELETION_COST, names.OUR_COST), str(costs[pod.uid].value))
        if protect and (seat.busy or pod.protected):
            busy_at[pod.uid] = now if seat.busy else history.busy_at.get(pod.uid, now)
        if pod.protected:
            if not protect or now - busy_at[pod.uid] >= RELEASE_AFTER:
                changes |= dict.fromkeys((*pod.protected, names.PROTECTED))
        elif protect and seat.busy:
            ours = {key: value for key, value in names.PROTECTIONS.items() if key not in pod.own_protections}
            if ours:
                changes |= {**ours, names.PROTECTED: ",".join(ours)}
        if changes:
            found.append((-seat.tier, pod.name, PodPatch(pod.name, pod.uid, changes, pod.cost)))
    history.busy_at = busy_at
    return tuple(patch for *_, patch in sorted(found, key=lambda item: item[:2]))


def to_reap(roster: Roster, rules: Rules, now: float) -> tuple[str, str] | None:
    """The pod that the scheduler has gone longest without, once no doubt is left."""
    grace = max(rules.reaper_grace, 3 * (roster.startup or 0))
    gone = [
        (past.absent_since, seat.pod.name, seat.pod.uid)
        for seat in roster.active
        if seat.activity in (Activity.DROPPED, Activity.NEVER_JOINED)
        and lasted((past := roster.history.pods[seat.pod.uid]).absent_since, grace, now)
        and (past.ever_joined or roster.counts.joined)
    ]
    return min(gone)[1:] if gone else None
