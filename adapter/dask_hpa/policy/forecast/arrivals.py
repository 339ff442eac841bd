"""What a group learns from the gaps between its jobs: how long to keep pods, and when to start them early.

A group's pods are judged in bands, the first pod, the second, the next two, the next four and so on. A
small job comes more often than one that needs every pod, so each band has its own gaps.
"""

import math
from collections.abc import Sequence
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
        ours, theirs = (sum(len(band.returns) for band in each.bands) for each in (self, stored))
        return stored if saved >= self.changed or theirs > ours else self


def follow_arrivals(
    past: Arrivals, level: int, work: tuple[float, float], prices: Prices, now: float
) -> Arrivals:
    """`level` is the pods that the present work could use, and `work` what can run: pod-seconds, width."""
    known, bands, below = {band.pods: band for band in past.bands}, [], 0
    for pods in sorted({min(2**power, prices.most) for power in range(prices.most.bit_length() + 1)}):
        band = known.get(pods)
        if level > (below + pods) // 2:
            band = _needed(band, pods, now)
            if band.returns:
                saved = prices.job_cost(*work, below) - prices.job_cost(*work, pods)
                if (worth := round(saved / (pods - below))) > band.returns[-1].worth:
                    band = replace(band, returns=(*band.returns[:-1], replace(band.returns[-1], worth=worth)))
        elif band and band.fell is None:
            band = _released(band, prices, now)
        bands += [band] if band else []
        below = pods
    return past if tuple(bands) == past.bands else Arrivals(tuple(bands), now)


def _needed(band: Band | None, pods: int, now: float) -> Band:
    if band is None:
        return Band(pods, now)
    if band.fell is None:
        return band
    returns = (*band.returns, Return(round(now - band.fell), round(now - band.rose), 0))
    return Band(pods, now, None, returns[-tuning.RETURNS_KEPT :], starts=band.starts and now <= band.until)


def _released(band: Band, prices: Prices, now: float) -> Band:
    gain, wait = _best_wait(band.returns)
    window = _clockwork(band.returns, prices)
    expected = (band.rose + window[0], band.rose + window[1]) if window else None
    starts = gain >= tuning.STARTS_AFTER * prices.start_cost
    return replace(band, fell=now, until=now + wait, starts=starts, expected=expected)


def _best_wait(returns: Sequence[Return]) -> tuple[float, float]:
    """The most that one wait would have gained over the returns that are remembered, and that wait."""
    best = (0.0, 0.0)
    for gap in {each.gap for each in returns}:
        wait = min(tuning.LONGEST_WAIT, gap * tuning.SLACK + tuning.SLACK_SECONDS)
        gain = sum(each.worth - each.gap if each.gap <= wait else -wait for each in returns)
        best = max(best, (gain - tuning.DOUBT * wait, wait))
    return best


def _clockwork(returns: Sequence[Return], prices: Prices) -> tuple[float, float] | None:
    """The narrowest span, after a job's start, in which most next jobs began, if pods pay then."""
    if len(returns) < tuning.CLOCKWORK_RETURNS or median(each.gap for each in returns) < prices.delay:
        return None
    periods = sorted(each.period for each in returns)
    least = max(tuning.CLOCKWORK_RETURNS, math.ceil(tuning.CLOCKWORK_SHARE * len(periods)))
    low, last = min(zip(periods, periods[least - 1 :], strict=False), key=lambda span: span[1] - span[0])
    rest = (last - low) * (len(periods) / least - 1) / 2  # If the others scatter as these do, to each side.
    low, high = max(0, round(low - rest)), low + (last + rest - low) * tuning.SLACK + tuning.SLACK_SECONDS
    gain = sum(r.worth - prices.start_cost - (r.period - low) for r in returns if low <= r.period <= high)
    waste = (high - low + prices.start_cost) * (sum(period > high for period in periods) + tuning.DOUBT)
    return (float(low), high) if gain > waste else None
