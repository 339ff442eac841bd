"""Pods kept between jobs, or started before one, as far as the group's own history says that it pays."""

import math
from collections.abc import Iterator
from itertools import takewhile
from statistics import median

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.demand.load import Load
from dask_hpa.policy.forecast.arrivals import Arrivals, Band, follow_arrivals
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import LONGEST_WAIT
from dask_hpa.reasons import Cause


def floor(view: GroupView, load: Load) -> Iterator[Floor]:
    if not view.group.settings.prefer or not view.scalable:
        return
    prices, now, level = Prices.of(view), view.now, max(load.now, math.ceil(load.widest))
    opening = load.opening_work, load.opening_width
    view.remember(arrivals := follow_arrivals(view.recall(Arrivals), level, opening, prices, now))
    # Results that a client holds between its jobs are likely to be worked on again.
    holders = 0 if load.shares else sum(any(worker.keys for worker in each.workers) for each in view.active)
    claims = []
    for band in arrivals.bands:
        claims.append(_by_history(band, view.group.replicas, load.now, prices, now))
        if holders and band.fell is not None and now < (until := band.fell + prices.start_cost):
            view.look_again_at(until)
            claims.append(_for_a_loop(band, holders, until - now, prices))
        for time in (band.until, *_ready(band, prices)):
            view.look_again_at(time)
    if any(claims) and not view.yields_to:
        yield max(filter(None, claims), key=lambda claim: claim.pods)


def _for_a_loop(band: Band, holders: int, left: float, prices: Prices) -> Floor | None:
    """Waiting for as long as a start costs is never worse than twice the best. Only the latest pauses count.

    No single pass of a loop may be worth a pod, so one is started once the passes together would have been.
    """
    loop = list(
        takewhile(lambda each: each.gap <= min(each.worth, prices.start_cost), reversed(band.returns))
    )
    if band.returns and not loop:
        return None
    pays = sum(each.worth - each.gap for each in loop) >= prices.start_cost
    pods = band.pods if pays else min(band.pods, holders)
    sentence = (
        f"it keeps {text.count(pods, 'pod')} warm for {text.duration(left)} more, since a client still holds "
        "results and may work on them again"
    )
    return Floor("warm", pods, "kept warm", sentence, Cause.WARM)


def _ready(band: Band, prices: Prices) -> tuple[float, float]:
    """When its pods are wanted for a job that is expected."""
    first, last = band.expected or (-math.inf, -math.inf)
    return first - prices.delay - prices.period / 2, min(last, first + LONGEST_WAIT)


def _by_history(band: Band, replicas: int, usable_now: int, prices: Prices, now: float) -> Floor | None:
    if not band.returns:
        return None
    if band.fell is None:
        if not (pods := band.starts and min(band.pods, usable_now)):
            return None
        sentence = (
            f"jobs have followed each other closely, and {text.count(pods, 'pod')} should pay over several"
        )
        return Floor("warm", pods, "for a run of jobs", sentence, Cause.WARM)
    first, last = _ready(band, prices)
    if first <= now < last:
        every = text.duration(median(each.period for each in band.returns))
        sentence = (
            f"a job has come about every {every}, so it has {text.count(band.pods, 'pod')} ready in case "
            f"another does, for at most {text.duration(last - now)} more"
        )
        return Floor("warm", band.pods, "for a job that is expected", sentence, Cause.EXPECTED)
    pods, wait = band.pods if band.starts else min(band.pods, replicas), band.until - band.fell
    if not pods or not 0 < band.until - now <= LONGEST_WAIT:
        return None
    within, pauses = sum(each.gap <= wait for each in band.returns), text.count(len(band.returns), "pause")
    sentence = (
        f"it keeps {text.count(pods, 'pod')} warm for {text.duration(band.until - now)} more: work came back "
        f"within {text.duration(wait)} after {within} of its last {pauses}, and a new pod takes about "
        f"{text.duration(prices.startup)}"
    )
    return Floor("warm", pods, "kept warm", sentence, Cause.WARM)
