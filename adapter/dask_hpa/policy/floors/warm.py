"""Pods kept between jobs, or started before one, as far as the group's own history says that it pays."""

import math
from statistics import median

from dask_hpa import text
from dask_hpa.model.status import Floor
from dask_hpa.policy.floors.claim import Claim
from dask_hpa.policy.forecast.allocation import Allocation
from dask_hpa.policy.forecast.arrivals import Arrivals, Band, follow_arrivals
from dask_hpa.policy.forecast.prices import Prices
from dask_hpa.policy.observe.views import GroupView
from dask_hpa.reasons import Cause


def floor(view: GroupView, allocation: Allocation) -> Claim:
    if not view.group.settings.prefer or not view.scalable:
        return Claim()
    work, prices, now = allocation.work[view], Prices.of(view, allocation.rules), allocation.now
    level = max(work.now, math.ceil(sum(choice.widest for choice in work.choices)))
    seconds, width = (sum(choice.opening[part] for choice in work.choices) for part in (0, 1))
    arrivals = follow_arrivals(view.recall(Arrivals), level, (seconds, width), prices, now)

    if view.yields_to:
        return Claim(None, [arrivals])
    best = None
    for band in arrivals.bands:
        claimed = _claim(band, view.group.replicas, work.now, prices, now)
        if claimed and claimed.pods > (best.pods if best else 0):
            best = claimed
    return Claim(best, [arrivals])


def _claim(band: Band, replicas: int, usable_now: int, prices: Prices, now: float) -> Floor | None:
    if band.fell is None:
        if not band.starts:
            return None
        pods = min(band.pods, usable_now)
        sentence = f"jobs follow each other closely, and {text.count(pods, 'pod')} pay over several of them"
        return Floor("warm", pods, "for a run of jobs", sentence, Cause.WARM)
    if band.expected and band.expected[0] - prices.delay - prices.period / 2 <= now <= band.expected[1]:
        every = text.duration(median(each.period for each in band.returns))
        sentence = (
            f"a job has come about every {every}, so it has {text.count(band.pods, 'pod')} ready for the "
            f"next one, for at most {text.duration(band.expected[1] - now)} more"
        )
        return Floor("warm", band.pods, "for a job that is due", sentence, Cause.EXPECTED)
    if now >= band.until:
        return None
    pods, wait = band.pods if band.starts else min(band.pods, replicas), band.until - band.fell
    within = sum(each.gap <= wait for each in band.returns)
    why = "it has yet to learn how soon work comes back"
    if band.returns:
        pauses = text.count(len(band.returns), "pause")
        why = f"work came back within {text.duration(wait)} after {within} of its last {pauses}"
    sentence = (
        f"it keeps {text.count(pods, 'pod')} warm for {text.duration(band.until - now)} more: {why}, "
        f"and a new pod takes {text.duration(prices.startup)}"
    )
    return Floor("warm", pods, "kept warm", sentence, Cause.WARM)
