"""What clients wait for, and how shrinks stand, goes out with each reading. Advice comes back by POST.

The adapter signs it with the UID of the scheduler's pod. That key never travels, and fits no other scheduler.
"""

import hmac
import json
import math
import time
from typing import Any

from tornado.web import RequestHandler

from dask_hpa.inpod.printable import printable
from dask_hpa.inpod.probe.aside import Aside
from dask_hpa.inpod.probe.ledger import Ledger
from dask_hpa.inpod.probe.misfits import Misfits
from dask_hpa.inpod.probe.page import Page
from dask_hpa.inpod.probe.requests import Requests
from dask_hpa.inpod.probe.shuffle_gate import ShuffleGate
from dask_hpa.inpod.probe.slices import in_slices
from dask_hpa.inpod.probe.waiters import Waiters

ADVICE_ROUTE = "/dask-hpa/v1/advice"
ADVICE_VERSION = 1
MOST_ADVICE_BYTES, OLDEST_ADVICE = 2**22, 20.0


class Exchange:
    def __init__(self, ledger: Ledger, key: str) -> None:
        self.ledger, self.key, self.epoch = ledger, key, time.monotonic()
        self.requests, self.misfits = Requests(ledger.scheduler), Misfits(ledger)
        self.abilities: list[str] = []
        self.missing: list[str] = []  # Abilities that a safe shrink needs.
        self.waiters: Waiters | None = None
        self.gate: ShuffleGate | None = None
        self.aside: Aside | None = None
        self.page: Page | None = None

    def fields(self) -> dict[str, Any]:
        """The part of the reply that is never cached."""
        requests, watched = self.requests.rows(), bool(self.page and self.page.listening())
        waiting = self.misfits.listening() or bool(requests or (self.gate and self.gate.listening()))
        waits = {
            "turn": int((time.monotonic() - self.epoch) * 1e6),
            "listening": waiting or watched,
            "watched": watched,
            **(self.waiters.fields() if self.waiters else {}),
            "shuffles": len(self.gate.held) if self.gate else 0,
            "requests": requests,
        }
        shrinks = {**(self.aside.report() if self.aside else {}), "missing": self.missing}
        return {"wishes": waits, "abilities": self.abilities, "shrinks": shrinks if self.key else None}

    def is_from_the_adapter(self, headers: Any, body: bytes) -> bool:
        if self.key:
            signature = hmac.digest(self.key.encode(), body, "sha256").hex()
            return hmac.compare_digest(signature.encode(), headers.get("Dask-HPA-Signature", "").encode())
        # Dashboards are often published. Neither a visitor through a proxy nor a web page is the adapter.
        return "X-Forwarded-For" not in headers and "Origin" not in headers

    async def take(self, advice: dict[str, Any]) -> bool:
        """Raises for advice of the wrong form, before it has changed anything."""
        as_of = self.epoch + _amount(advice["turn"]) / 1e6
        answers = [_answer(each) for each in advice["answers"]]
        coming = [_coming(each) for each in advice["coming"]]
        unfit, offers = [_resources(each) for each in advice["unfit"]], _line(advice["offers"])
        if (
            advice["scheduler_id"] != self.ledger.scheduler.id
            or not 0 <= time.monotonic() - as_of < OLDEST_ADVICE
        ):
            return False
        if self.aside and not self.missing:
            self.aside.take(advice, as_of)
        self.requests.take(answers, as_of)
        if self.gate:
            self.gate.take(coming, as_of)
        if self.page and advice.get("page"):
            self.page.take(str(advice["page"]))
        await in_slices(self.misfits.warn(unfit, offers))
        return True


def _amount(value: Any) -> float:
    if not (math.isfinite(value) and value >= 0):
        raise ValueError(value)
    return float(value)


def _line(value: Any) -> str:
    """It ends up on a user's terminal."""
    return printable(value[:1000])


def _resources(value: Any) -> dict[str, float]:
    return {name: _amount(amount) for name, amount in value.items()}


def _answer(value: Any) -> dict[str, Any]:
    return {
        **{key: _line(value[key]) for key in ("group", "note", "refusal")},
        **{key: int(_amount(value[key])) for key in ("id", "ready")},
        "threads": int(_amount(value.get("threads", 0))),
        "workers": [str(name) for name in value["workers"][:10_000]],
    }


def _coming(value: Any) -> dict[str, Any]:
    numbers = {key: _amount(value[key]) for key in ("workers", "patience")}
    return {**numbers, "resources": _resources(value["resources"])}


class AdviceRoute(RequestHandler):
    def initialize(self, exchange: Exchange) -> None:
        self.exchange = exchange

    async def post(self) -> None:
        if len(body := self.request.body) > MOST_ADVICE_BYTES:
            return self.set_status(413)
        if not self.exchange.is_from_the_adapter(self.request.headers, body):
            return self.set_status(403)
        try:
            advice = json.loads(body)
            taken = advice["version"] == ADVICE_VERSION and await self.exchange.take(advice)
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            return self.set_status(400)
        return self.set_status(204 if taken else 409)
