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
    prices, level = Prices.of(view), max(load.now, math.ceil(load.widest))
    arrivals = follow_arrivals(view.recall(Arrivals), level, (load.seconds, load.now), prices, view.now)
    view.remember(arrivals)
    claims = [claim for band in arrivals.bands for claim in _claims(band, view, load, prices) if claim.pods]
    if claims and not view.yields_to:
        yield max(claims, key=lambda claim: claim.pods)


def _claims(band: Band, view: GroupView, load: Load, prices: Prices) -> Iterator[Floor]:
    if band.fell is None:
        if band.starts:
            pods = min(band.pods, load.now)
            sentence = f"jobs have followed each other closely, and {text.count(pods, 'pod')} should pay"
            yield Floor("warm", pods, "for a run of jobs", f"{sentence} over several", Cause.WARM)
        return
    if band.expected:
        first, last = band.expected[0] - prices.delay - prices.period / 2, band.expected[1]
        view.look_again_at(first if view.now < first else last)
        if first <= view.now < min(last, band.expected[0] + LONGEST_WAIT):
            every = text.duration(median(each.period for each in band.returns))
            sentence = (
                f"a job has come about every {every}, so it has {text.count(band.pods, 'pod')} ready in case "
                f"another does, for at most {text.duration(last - view.now)} more"
            )
            yield Floor("warm", band.pods, "for a job that is expected", sentence, Cause.EXPECTED)
    if 0 < band.until - view.now <= LONGEST_WAIT:
        wait, pauses = band.until - band.fell, text.count(len(band.returns), "pause")
        why = (
            f": work came back within {text.duration(wait)} after {sum(r.gap <= wait for r in band.returns)} "
            f"of its last {pauses}, and a new pod takes about {text.duration(view.expected_startup)}"
        )
        yield _kept(view, band.pods if band.starts else min(band.pods, view.group.replicas), band.until, why)
    # Results that a client holds are likely to be worked on again. Waiting for as long as a start costs is
    # never worse than twice the best. Missing pods start once the latest passes would have paid for them.
    loop = list(takewhile(lambda each: each.gap <= min(each.worth, prices.start_cost), band.returns[::-1]))
    holders = 0 if load.shares else sum(any(w.keys for w in each.workers) for each in view.active)
    if holders and (loop or not band.returns) and view.now < (until := band.fell + prices.start_cost):
        pays = sum(each.worth - each.gap for each in loop) >= prices.start_cost
        why = ", since a client still holds results and may work on them again"
        yield _kept(view, band.pods if pays else min(band.pods, holders), until, why)


def _kept(view: GroupView, pods: int, until: float, why: str) -> Floor:
    view.look_again_at(until)
    sentence = f"it keeps {text.count(pods, 'pod')} warm for {text.duration(until - view.now)} more{why}"
    return Floor("warm", pods, "kept warm", sentence, Cause.WARM)
