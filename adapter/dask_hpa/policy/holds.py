"""From the pods wanted now to the number that the HPA may be given."""

from dataclasses import dataclass

from dask_hpa.policy.inputs import Highs, Rules, lasted, since
from dask_hpa.policy.removal import real_order, safe_size
from dask_hpa.policy.roster import Roster, Seat

PERIOD_SLACK = 1.1  # The HPA's samples come a little more than a period apart.


@dataclass(slots=True)
class Held:
    served: int
    order: list[Seat]  # Empty unless a shrink is wanted.
    gated: bool
    latched: bool
    shrink_to: int | None  # Where the HPA is heading, if that is down.
    window_ends: float | None


def _record(highs: Highs, value: int, keep: float, now: float) -> Highs:
    return (*((at, high) for at, high in highs if high > value and now - at < keep), (now, value))


def hold(roster: Roster, wanted: int, rules: Rules, now: float) -> Held:
    group, history, hpa = roster.group, roster.history, roster.group.hpa
    replicas, recovering = group.replicas, history.served is None

    # The HPA may have shared our outage, and still show itself active: it gets one sample of the old size.
    peak = max(wanted, replicas) if recovering and history.peaks else wanted
    history.peaks = _record(history.peaks, peak, rules.hpa_period * PERIOD_SLACK, now)
    served = max(wanted, min(history.peaks[0][1], replicas))

    order = real_order(roster.active) if wanted < replicas else []
    safe = safe_size(roster, order) if wanted < replicas else 0
    gated = safe > max(served, roster.minimum or 0)
    history.gated_since = since(history.gated_since, gated, now)
    served = max(served, safe)

    # While a metric fails, the HPA's window empties. One good sample of the old size refills it.
    if hpa is None or hpa.active:
        history.latch = None
    else:
        history.latch = replicas if recovering or history.latch is None else min(history.latch, replicas)
    latched = (history.latch or 0) > served
    served = max(served, history.latch or 0)

    history.zero_since = since(history.zero_since, wanted == 0, now)
    shrink_to = window_ends = None
    if hpa:
        grew = recovering or replicas > (history.replicas or 0)
        sample = replicas if grew else min(served, replicas)
        history.recommendations = _record(history.recommendations, sample, hpa.down_window, now)
        if (lowest := max(wanted, hpa.minimum, 1)) < replicas:
            shrink_to = lowest
            last_high = max((at for at, high in history.recommendations if high >= replicas), default=None)
            window_ends = now if last_high is None else last_high + hpa.down_window
        elif replicas and roster.minimum == 0 and history.zero_since is not None:
            window_ends = history.zero_since + hpa.down_window
    return Held(served, order, gated, latched, shrink_to, window_ends)


def within_tolerance(roster: Roster, served: int) -> bool:
    """The HPA ignores so small a difference."""
    hpa, replicas = roster.group.hpa, roster.group.replicas
    if hpa is None or served == replicas or not replicas:
        return False
    return 1 - hpa.down_tolerance <= served / replicas <= 1 + hpa.up_tolerance


def cross_zero(roster: Roster, wanted: int, served: int, now: float) -> int | None:
    """The size that the waker should set. Every other step is the HPA's."""
    group, hpa = roster.group, roster.group.hpa
    if hpa is None or hpa.crosses_zero or not group.settings.scale_to_zero:
        return None
    if group.replicas == 0 and wanted > 0:
        return min(max(wanted, hpa.minimum), hpa.maximum)
    at_rest = served == 0 and lasted(roster.history.zero_since, hpa.down_window, now)
    return 0 if at_rest and 0 < group.replicas <= hpa.minimum else None
