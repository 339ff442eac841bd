"""What a group learns from the gaps between its jobs: how long to keep pods, and when to start them early.

A group's pods are judged in bands, the first pod, the second, the next two, the next four and so on. A
small job comes more often than one that needs every pod, so each band has its own gaps.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from dask_hpa.model.bounds import Count, Seconds
from dask_hpa.policy import tuning
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.inputs import LearntState


class Return(Struct, frozen=True, gc=False, array_like=True):
    """One time that work came back to a band. All are whole seconds."""

    gap: Count  # Since the band was last needed.
    period: Count  # Since the job before began.
    worth: Count  # The pod-seconds that each warm pod of the band saved.


class Band(Struct, frozen=True, gc=False, array_like=True):
    pods: Count  # Its upper edge.
    rose: Seconds
    fell: Seconds | None = None  # None while it is needed.
    returns: tuple[Return, ...] = ()
    until: Seconds = 0.0  # Its pods are kept.
    starts: bool = False  # And missing ones are started.
    expected: tuple[Seconds, Seconds] | None = None  # Between these times, by the clock.


class Arrivals(LearntState, frozen=True):
    bands: tuple[Band, ...] = ()
    changed: Seconds = 0.0

    def merged(self, stored: "Arrivals", saved: float) -> "Arrivals":
        return stored if saved >= self.changed or _known(stored) > _known(self) else self


def _known(arrivals: Arrivals) -> int:
    return sum(len(band.returns) for band in arrivals.bands)


def follow_arrivals(
    past: Arrivals, level: int, opening: tuple[float, float], prices: Prices, now: float
) -> Arrivals:
    """`level` is the pods that the present work could use, and `opening` its first pod-seconds and width."""
    known, bands, below = {band.pods: band for band in past.bands}, [], 0
    for pods in _edges(prices.most):
        band = known.get(pods)
        if level > (below + pods) // 2:
            band = _needed(band, pods, now)
            if band.returns and now - band.rose <= prices.delay:
                saved = prices.job_cost(*opening, below) - prices.job_cost(*opening, pods)
                band = _worth_at_least(band, round(saved / (pods - below)))
        elif band and band.fell is None:
            band = _released(band, prices, now)
        bands += [band] if band else []
        below = pods
    return past if tuple(bands) == past.bands else Arrivals(tuple(bands), now)


def _edges(most: int) -> Iterator[int]:
    pods = 1
    while pods < most:
        yield pods
        pods *= 2
    if most:
        yield most


def _needed(band: Band | None, pods: int, now: float) -> Band:
    if band is None:
        return Band(pods, now)
    if band.fell is None:
        return band
    returns = (*band.returns, Return(round(now - band.fell), round(now - band.rose), 0))
    return Band(pods, now, None, returns[-tuning.RETURNS_KEPT :], starts=band.starts and now <= band.until)


def _worth_at_least(band: Band, worth: int) -> Band:
    *earlier, last = band.returns
    return replace(band, returns=(*earlier, replace(last, worth=worth))) if worth > last.worth else band


def _released(band: Band, prices: Prices, now: float) -> Band:
    gain, wait = _best_wait(band.returns)
    window = _clockwork(band.returns, prices)
    expected = (band.rose + window[0], band.rose + window[1]) if window else None
    starts = gain >= tuning.STARTS_AFTER * prices.start_cost
    return replace(band, fell=now, until=now + wait, starts=starts, expected=expected)


def _best_wait(returns: Sequence[Return]) -> tuple[float, float]:
    """The most that one wait would have gained over the returns that are remembered, and that wait."""
    best = (0.0, 0.0)
    for wait in {
        min(tuning.LONGEST_WAIT, each.gap * tuning.SLACK + tuning.SLACK_SECONDS) for each in returns
    }:
        gain = sum(each.worth - each.gap if each.gap <= wait else -wait for each in returns)
        best = max(best, (gain - tuning.DOUBT * wait, wait))
    return best


def _clockwork(returns: Sequence[Return], prices: Prices) -> tuple[float, float] | None:
    """The span, after a job's start, in which most next jobs began, if having pods ready then pays."""
    if len(returns) < tuning.CLOCKWORK_RETURNS or median(each.gap for each in returns) < prices.delay:
        return None
    periods = sorted(each.period for each in returns)
    least = max(tuning.CLOCKWORK_RETURNS, tuning.CLOCKWORK_SHARE * len(periods))
    best, chosen = 0.0, None
    for first, last in combinations_with_replacement(range(len(periods)), 2):
        margin = (periods[last] - periods[first]) * (tuning.SLACK - 1) + tuning.SLACK_SECONDS
        low, high = periods[first], periods[last] + margin
        if last - first + 1 < least or high - low > tuning.LONGEST_WAIT:
            continue
        wasted = high - low + prices.start_cost
        gains = (r.worth - prices.start_cost - (r.period - low) for r in returns if low <= r.period <= high)
        gain = sum(gains) - wasted * (sum(period > high for period in periods) + tuning.DOUBT)
        if gain > best:
            best, chosen = gain, (float(low), high)
    return chosen
