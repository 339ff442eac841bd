"""Start and stop the probe's parts. Each is installed on its own, so a change in Dask costs one ability."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from dask.utils import parse_timedelta

from dask_hpa.inpod.probe.advice import ADVICE_ROUTE, AdviceRoute, Exchange
from dask_hpa.inpod.probe.aside import Aside
from dask_hpa.inpod.probe.departures import Departures
from dask_hpa.inpod.probe.handover import Handover
from dask_hpa.inpod.probe.holds import Holds
from dask_hpa.inpod.probe.ledger import Ledger
from dask_hpa.inpod.probe.loose import mend_loose_tasks
from dask_hpa.inpod.probe.mover import Mover
from dask_hpa.inpod.probe.other_preloads import keeps_other_preloads
from dask_hpa.inpod.probe.page import Page
from dask_hpa.inpod.probe.route import ROUTE, Reporter, Route
from dask_hpa.inpod.probe.shuffle_gate import ShuffleGate
from dask_hpa.inpod.probe.shuffles import steer_outputs
from dask_hpa.inpod.probe.slices import logger
from dask_hpa.inpod.probe.survey import Survey
from dask_hpa.inpod.probe.waiters import Waiters
from dask_hpa.inpod.probe.weights import Weights

SHUFFLE_WAIT = "5m"
PAUSE_AFTER_ERROR = 5.0

Part = TypeVar("Part")

_loops: dict[str, list[asyncio.Future[None]]] = {}


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("false", "no", "off", "0")


def shuffle_wait() -> float:
    if not (switched_on("DASK_HPA_SHUFFLES") and switched_on("DASK_HPA_SHUFFLE_WAIT")):
        return 0
    typed = os.environ.get("DASK_HPA_SHUFFLE_WAIT", "").strip() or SHUFFLE_WAIT
    try:
        return max(0, float(parse_timedelta(typed)))
    except (ValueError, LookupError):
        logger.warning("dask-hpa: DASK_HPA_SHUFFLE_WAIT is %r; write a duration such as 90s, or 0", typed)
        return float(parse_timedelta(SHUFFLE_WAIT))


async def repeat(scheduler: Any, ability: str, one_round: Callable[[], Awaitable[None]]) -> None:
    """No error ends an ability for good."""
    while scheduler.status.name not in ("closing", "closed"):
        try:
            await one_round()
        except Exception:
            logger.exception("dask-hpa: the probe's ability '%s' failed, and will be tried again", ability)
            await asyncio.sleep(PAUSE_AFTER_ERROR)


def start_parts(scheduler: Any) -> None:
    ledger, loops = Ledger(scheduler), _loops.setdefault(scheduler.id, [])
    scheduler.add_plugin(ledger, name=Ledger.name)
    exchange, holds = Exchange(ledger, os.environ.get("DASK_HPA_POD_UID", "")), Holds(ledger)

    def install(ability: str, make: Callable[[], Part], wanted: object = True) -> Part | None:
        if not wanted:
            return None
        try:
            part = make()
        except Exception as error:
            logger.warning("dask-hpa: this Dask does not allow the probe's ability '%s': %r", ability, error)
            return None
        exchange.abilities.append(ability)
        if hasattr(part, "one_round"):
            loops.append(asyncio.ensure_future(repeat(scheduler, ability, part.one_round)))
        return part

    wait = shuffle_wait()
    install("loose tasks", lambda: mend_loose_tasks(scheduler))
    install("handover", lambda: Handover(ledger), switched_on("DASK_HPA_REBALANCE"))
    install("shuffle workers", lambda: steer_outputs(scheduler), switched_on("DASK_HPA_SHUFFLES"))
    weights = install("weights", lambda: Weights(scheduler), switched_on("DASK_HPA_WEIGH"))
    departures = install("losses", lambda: Departures(scheduler))
    exchange.waiters = install("waiters", lambda: Waiters(ledger), switched_on("DASK_HPA_WAITERS"))
    exchange.gate = install("shuffle wait", lambda: ShuffleGate(ledger, wait), wait)
    exchange.page = install("page", lambda: Page(scheduler))

    if exchange.key:  # Without it anyone could give the advice, so no worker is set aside.
        safeguards: dict[str, Callable[[], object]] = {
            "pins": holds.watch_pins,
            "deliveries": holds.watch_deliveries,
            "located results": holds.located.watch,
            "restarts": holds.watch_restarts,
            "shuffles": holds.check_shuffles,
        }
        for ability, watch in safeguards.items():
            install(ability, watch)
        exchange.aside = install("set aside", lambda: Aside(holds, Mover(scheduler)))
        exchange.missing = [name for name in (*safeguards, "set aside") if name not in exchange.abilities]

    ledger.reporter = reporter = Reporter(partial(Survey, holds, departures, weights), exchange)
    routes = [(ROUTE, Route, {"reporter": reporter}), (ADVICE_ROUTE, AdviceRoute, {"exchange": exchange})]
    scheduler.http_application.add_handlers(r".*", routes)
    logger.info("dask-hpa: the probe serves %s", ROUTE)


@keeps_other_preloads
def dask_setup(scheduler: Any) -> None:
    try:
        if Ledger.name not in scheduler.plugins:
            start_parts(scheduler)
    except Exception:
        logger.exception("dask-hpa: the probe could not start; the scheduler runs without it")


def dask_teardown(scheduler: Any) -> None:
    for loop in _loops.pop(scheduler.id, ()):
        loop.cancel()
