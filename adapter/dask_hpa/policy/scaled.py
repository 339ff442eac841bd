"""Decide for a group that an HPA sizes."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from dask_hpa import names
from dask_hpa.model.decision import Actions, Decision, PodPatch
from dask_hpa.model.status import Floor, Tier
from dask_hpa.policy.actions import quota
from dask_hpa.policy.actions.marks import costs_to_write, track_marks
from dask_hpa.policy.actions.protection import Annotations, protect, release_from_leaving_nodes
from dask_hpa.policy.actions.resizes import choose_size
from dask_hpa.policy.actions.zero import track_unwanted
from dask_hpa.policy.explain import setup_reasons
from dask_hpa.policy.explain.changes import Published
from dask_hpa.policy.explain.limit_reasons import of_limits
from dask_hpa.policy.explain.status import described, no_reading, with_floors
from dask_hpa.policy.floors import FLOORS
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.holds import HOLDS
from dask_hpa.policy.holds.peak import Peaks
from dask_hpa.policy.holds.surge import surge_error
from dask_hpa.policy.inputs import Snapshot
from dask_hpa.policy.observe.group import Observation
from dask_hpa.policy.observe.tolerance import within_tolerance
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.observe.watch_lag import watch_lag
from dask_hpa.policy.shrink.window import follow_window
from dask_hpa.reasons import Cause, Reason, because


def decide(
    seen: Observation, snapshot: Snapshot, allocation: Allocation | None, found: Sequence[Reason]
) -> Decision:
    """With no allocation, there is no reading."""
    view = seen.view
    unmapped = allocation.unmapped if allocation else 0
    setup = *setup_reasons.of_settings(view.group, "scale"), *setup_reasons.of_scaling(view, unmapped)
    reasons = [*setup, *seen.reasons, *found, *(allocation.reasons if allocation else ())]
    if allocation is None:
        return _unknown(seen, snapshot, reasons, no_reading(snapshot, "the size is held"))
    lag, outnumbered = watch_lag(view, allocation.now)
    view.remember(outnumbered)
    if view.needs_probe:
        why = "a scheduler without the probe can't size a group with resources"
        return _unknown(seen, snapshot, reasons, because(Cause.NEEDS_PROBE, why, "attach it with --probe"))
    if view.group.problem or lag:
        return _unknown(seen, snapshot, reasons, None if view.group.problem else lag)
    return _sized(seen, snapshot, allocation, reasons)


def claim_floors(view: GroupView, allocation: Allocation) -> tuple[list[Floor], list[Reason]]:
    floors, reasons = [], list[Reason]()
    for rule in FLOORS:
        floor, states, more = rule(view, allocation)
        floors += [floor] if floor else []
        reasons += more
        for state in states:
            view.remember(state)
    wanted, for_tasks = max(floor.pods for floor in floors), allocation.work[view].now
    reasons += [because(f.cause, f.sentence) for f in floors if f.cause and f.pods == wanted > for_tasks]
    return floors, reasons


def _unknown(seen: Observation, snapshot: Snapshot, reasons: list[Reason], why: Reason | None) -> Decision:
    status = described(seen, snapshot, [why, *reasons] if why else reasons)
    patches = _patches(seen.view, {}, release_from_leaving_nodes(seen.view))
    return Decision(replace(status, error=status.reasons[0].message), Actions(patches=patches))


def _sized(seen: Observation, snapshot: Snapshot, allocation: Allocation, reasons: list[Reason]) -> Decision:
    view, group, now = seen.view, seen.view.group, allocation.now
    floors, of_floors = claim_floors(view, allocation)
    value = wanted = max(floor.pods for floor in floors)

    holding, peak = [], wanted
    for hold in HOLDS:
        value, reason, state = hold(view, wanted, value, allocation)
        holding += [reason] if reason else []
        peak = state.highs[0][1] if isinstance(state, Peaks) else peak
        view.remember(state)
    unwanted = track_unwanted(view, wanted, now)
    window = follow_window(view, wanted, value, unwanted.since, now)

    yielding = None if group.frozen else quota.track_yielding(view, allocation)
    served = group.replicas if group.frozen else value
    withheld = group.frozen or any(reason.cause is not Cause.RECOVERING for reason in holding)
    error = surge_error(group, served) if withheld else ""
    if group.hpa and not group.frozen:
        reasons += [
            *holding,
            *quota.reasons_of_quota(view, yielding, allocation),
            *of_limits(
                view,
                allocation.work[view],
                wanted,
                value,
                window.ends is not None and not holding,
                allocation.rules,
            ),
        ]
    status = replace(
        with_floors(described(seen, snapshot, [*reasons, *of_floors]), view, allocation, floors),
        served=None if error else served,
        error=error,
        window_ends=None if group.frozen else window.ends,
    )
    marks = track_marks(view, now)
    for kept in (unwanted, window.state, yielding, marks, Published(status.served, peak)):
        view.remember(kept)
    if group.frozen or not allocation.fresh:
        return Decision(status, Actions(patches=_patches(view, {}, release_from_leaving_nodes(view))))

    costs = {}
    if yielding and (size := quota.lowest_size(view, wanted)) < group.replicas:
        costs = costs_to_write(view, marks, size, True, now)
    elif window.shrink_to is not None:
        near = window.ends is not None and window.ends - now <= allocation.rules.hpa_period
        due = near and not within_tolerance(view, window.shrink_to)
        costs = costs_to_write(view, marks, window.shrink_to, due, now)
    protections, last_busy = protect(view, now)
    resize, cross_zero_to, states = choose_size(
        view, wanted, value, unwanted, None if costs else yielding, allocation
    )
    for renewed in (last_busy, *states):
        view.remember(renewed)
    patches = _patches(view, costs, protections)
    return Decision(status, Actions(group.version, patches, cross_zero_to, resize=resize))


def _patches(
    view: GroupView, costs: Mapping[str, Tier], protections: Mapping[str, Annotations]
) -> tuple[PodPatch, ...]:
    """The dearest pods' come first."""
    changed: Iterable[str] = costs.keys() | protections.keys()
    patches = []
    for each in sorted((e for e in view.active if e.pod.uid in changed), key=lambda e: (-e.tier, e.pod.name)):
        pod, annotations = each.pod, Annotations()
        if pod.uid in costs:
            annotations = dict.fromkeys((names.DELETION_COST, names.OUR_COST), str(costs[pod.uid].value))
        patches.append(PodPatch(pod.name, pod.uid, annotations | protections.get(pod.uid, {}), pod.cost))
    return tuple(patches)
