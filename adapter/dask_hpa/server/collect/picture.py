"""What the page in a scheduler's dashboard shows of that scheduler's groups."""

import logging
from collections.abc import Iterable

from dask_hpa.model.decision import Decision
from dask_hpa.report.picture import picture
from dask_hpa.server.learnt.recall import in_full
from dask_hpa.server.learnt.shard import Learnt

log = logging.getLogger(__name__)

DAY = 86400.0


def page_of(decisions: Iterable[Decision], learnt: Learnt, now: float) -> str:
    """It travels with the advice, which shrinks depend on, so no fault of its own may stop that."""
    try:
        return picture([in_full(learnt, each.status, now, history=DAY) for each in decisions], now)
    except Exception:
        log.exception("wording the dashboard's page failed")
        return ""
