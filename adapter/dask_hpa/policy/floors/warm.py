"""Pods kept between jobs, or started before one, as far as the group's own history says that it pays."""

import math
from statistics import median

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.forecast.allocation import Allocation, Claims
from dask_hpa.policy.forecast.arrivals import Arrivals, Band, follow_arrivals
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.policy.tuning import LONGEST_WAIT
from dask_hpa.reasons import Cause


def floor(view: GroupView, allocation: Allocation) -> Claims:
    if not view.group.settings.prefer or not view.scalable:
        return
    work, prices, now = allocation.work[view], Prices.of(view, allocation.rules), allocation.now
    level = max(work.now, math.ceil(sum(choice.widest for choice in work.choices)))
    seconds, width = (sum(choice.opening[part] for choice in work.choices) for part in (0, 1))
    arrivals = follow_arrivals(view.recall(Arrivals), level, (seconds, width), prices, now)
    view.remember(arrivals)
    # With no pause to judge by, only results that a client holds after its job say that more is to come.
    holding = 0 if level else sum(any(worker.keys for worker in each.workers) for each in view.active)
    claims = [
        claim
        for band in arrivals.bands
        if (claim := _claim(band, view.group.replicas if band.returns else holding, work.now, prices, now))
    ]
    if claims and not view.yields_to:
        yield max(claims, key=lambda claim: claim.pods)


def _claim(band: Band, present: int, usable_now: int, prices: Prices, now: float) -> Floor | None:
    if band.fell is None:
        if not (pods := band.starts and min(band.pods, usable_now)):
            return None
        sentence = (
            f"jobs have followed each other closely, and {text.count(pods, 'pod')} should pay over several"
        )
        return Floor("warm", pods, "for a run of jobs", sentence, Cause.WARM)
    first, last = band.expected or (0, 0)
    if first - prices.delay - prices.period / 2 <= now <= min(last, first + LONGEST_WAIT) and band.returns:
        every = text.duration(median(each.period for each in band.returns))
        sentence = (
            f"a job has come about every {every}, so it has {text.count(band.pods, 'pod')} ready in case "
            f"another does, for at most {text.duration(last - now)} more"
        )
        return Floor("warm", band.pods, "for a job that is expected", sentence, Cause.EXPECTED)
    pods, wait = band.pods if band.starts else min(band.pods, present), band.until - band.fell
    if not pods or not 0 < band.until - now <= LONGEST_WAIT:
        return None
    why = "a client still holds results, so more work may follow"
    if band.returns:
        within, pauses = (
            sum(each.gap <= wait for each in band.returns),
            text.count(len(band.returns), "pause"),
        )
        why = f"work came back within {text.duration(wait)} after {within} of its last {pauses}"
    sentence = (
        f"it keeps {text.count(pods, 'pod')} warm for {text.duration(band.until - now)} more: {why}, "
        f"and a new pod takes about {text.duration(prices.startup)}"
    )
    return Floor("warm", pods, "kept warm", sentence, Cause.WARM)
