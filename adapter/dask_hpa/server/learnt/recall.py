"""Statuses with what is stored of their past, put together only when someone asks."""

import logging
from collections.abc import Iterable

from msgspec.structs import replace

from dask_hpa.model.decision import Decision
from dask_hpa.model.status import Status
from dask_hpa.reasons import Cause, because
from dask_hpa.report.picture import picture
from dask_hpa.server.learnt.shard import Learnt
from dask_hpa.server.learnt.usage import DAY, Usage

CHANGES_SHOWN = 5
log = logging.getLogger(__name__)


def in_full(learnt: Learnt, status: Status, now: float, history: float = 0.0, since: float = 0.0) -> Status:
    """With the steps of the last `history` seconds, and the usage of the last `since`."""
    past, used = learnt.history(status.uid), learnt.recall(status.uid, Usage).used(now)
    if since:
        began = max(now - since, past.steps[0].at if past.steps else now)
        used = replace(used, recent=past.pod_seconds(began, now), recent_since=began)
    steps = past.since(now - history) if history else ()
    return replace(status, used=used, changes=past.last_changes(CHANGES_SHOWN), history=steps)


def former_groups(learnt: Learnt, namespace: str | None) -> list[Status]:
    """Those that were detached or deleted."""
    return [
        Status(
            namespace=past.namespace,
            name=past.name,
            uid=uid,
            scheduler=past.scheduler,
            price=past.price,
            labels=dict(past.labels),
            wanted=None,
            served=None,
            reasons=(because(Cause.DETACHED, Cause.DETACHED.summary),),
        )
        for uid, past in learnt.former().items()
        if namespace in (None, past.namespace)
    ]


def page_of(decisions: Iterable[Decision], learnt: Learnt, now: float) -> str:
    """For the dashboard. It travels with the advice, which shrinks depend on, so no fault may stop that."""
    try:
        return picture([in_full(learnt, each.status, now, history=DAY) for each in decisions], now)
    except Exception:
        log.exception("wording the dashboard's page failed")
        return ""
