"""Copy a leaving worker's results in small batches, so that a bad one or a bad recipient harms no other.

Dask's own retirement picks any recipient, goes by sizes that can be far too small, and retries a failed
transfer for ever. The drain and the probe both use this instead. The workers' part is in `porter`.

A batch is 5% of the leaver's memory, or one result. It goes to a worker of the leaver's group that stays
under 70% of its limit, or else to any that does. None is filled beyond 80%, or 90% as the last resort.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from typing import Any

from dask_hpa.inpod.recipients import LAST_RESORT, TIGHT, Peer, Recipients
from dask_hpa.inpod.weight import FULL, Weight

BATCH_SHARE, LARGEST_BATCH, BATCH_KEYS = 0.05, 256 * 2**20, 500
TRANSFER_PATIENCE, SLOWEST_TRANSFER = 30.0, 2e6  # Seconds, and bytes in each further one.
UNCOPYABLE, NO_ROOM = "uncopyable", "no room"


class Result:
    def __init__(self, key: Any) -> None:
        self.key, self.type_name, self.weight = key, "", Weight()
        self.refused_by: frozenset[Peer] = frozenset()
        self.obstacle = ""  # UNCOPYABLE, NO_ROOM, or nothing if a worker did not answer.
        self.cause = ""

    @property
    def kind(self) -> str:
        return f"{self.type_name} {self.weight.packages}"


class Copier:
    def __init__(self, recipients: Recipients, address: str, add_keys: Callable[..., Awaitable[Any]]) -> None:
        self.recipients, self.address, self.add_keys = recipients, address, add_keys
        self.left: dict[Any, Result] = {}  # What the last pass could not copy.
        self.too_large: dict[tuple[Peer, bool], int] = {}  # By recipient, and whether it was for its GPU.
        self.leaver: Peer

    def is_hopeless(self, key: Any) -> bool:
        """It can't be pickled, or the leaver's own group can't load it, so no new pod would."""
        result = self.left.get(key)
        if result is None or result.obstacle != UNCOPYABLE:
            return False
        return bool(result.weight.flaw) or self.sibling_refused(result)

    def describe(self, key: Any) -> str:
        result = self.left.get(key)
        if result is None:
            return f"{key!r}"
        return f"{key!r} ({result.type_name}: {result.cause or 'no worker could take it'})"

    def sibling_refused(self, result: Result) -> bool:
        return any(peer.group == self.leaver.group for peer in result.refused_by)

    async def copy(self, keys: Iterable[Any], last: bool = False) -> bool:
        """One pass over these keys. Returns whether any was copied. `last` asks every worker once more."""
        await self.recipients.refresh(at_once=True)
        if self.address not in self.recipients.known:
            return False
        self.leaver = self.recipients.known[self.address]
        await self.leaver.introduce()
        if last:
            for peer in self.recipients.running:
                peer.rests_until = 0.0
        before, self.left, self.too_large = {} if last else self.left, {}, {}
        budget = int(min(BATCH_SHARE * self.leaver.limit, LARGEST_BATCH))
        unseen, copied = iter(keys), False
        window = list(islice(unseen, BATCH_KEYS))
        while window:
            rows = await self.leaver.porter.call("weigh", keys=window, budget=budget)
            await self.recipients.turn()
            alike: dict[Any, list[Result]] = {}
            for key, row in zip(window, rows):
                if row:
                    result = self.left[key] = before.get(key) or Result(key)
                    result.type_name, result.weight = row[0], Weight(*row[1:])
                    kind = result.kind, result.refused_by, result.weight.flaw, bool(result.weight.device)
                    alike.setdefault(kind, []).append(result)
            for batch in alike.values():
                copied |= await self.deliver(sorted(batch, key=lambda result: result.weight.size), last)
            window = [*window[len(rows) :], *islice(unseen, len(rows))]
        return copied

    async def deliver(self, batch: list[Result], last: bool) -> bool:
        """The results are alike, and the smallest is first. What it can't find, the others can't either."""
        batches, copied = [batch], False
        while batches:
            batch = batches.pop()
            if (peer := await self.recipient(batch, last)) is None:
                continue
            reply = await self.send(batch, peer, last)
            done, stop = reply["done"], reply["stop"]
            copied |= bool(reply["keys"])
            for result in batch[:done]:
                del self.left[result.key]
            if not (rest := batch[done:]):
                continue
            if stop == "full":
                self.too_large[peer, bool(rest[0].weight.device)] = rest[0].weight.size
            elif stop == "cut off":
                peer.rest()
            elif stop == "unsent":
                rest[0].weight = rest[0].weight._replace(flaw=reply["cause"])
            elif stop == "refused":
                rest[0].refused_by |= {peer}
                rest[0].cause = f"no worker could load it: {reply['cause']}"
                peer.strikes[rest[0].kind] += 1
            batches += filter(None, [rest[1:], rest[:1]] if stop in ("unsent", "refused") else [rest])
        return copied

    async def recipient(self, batch: list[Result], last: bool) -> Peer | None:
        """If there is none, the results are told why."""
        await self.recipients.refresh()
        first, weight = batch[0], batch[0].weight
        able = [] if weight.flaw else self.able(first, last)
        unfilled = [p for p in able if weight.size < self.too_large.get((p, bool(weight.device)), 2**63)]
        if peer := await self.recipients.choose(
            self.leaver, unfilled, weight.size, bool(weight.device), last
        ):
            return peer
        if weight.flaw:
            obstacle = NO_ROOM if weight.flaw == FULL else UNCOPYABLE
        elif any(peer.resting for peer in unfilled) or not (able or self.has_company()):
            obstacle = ""
        else:
            obstacle = NO_ROOM if able else UNCOPYABLE
        for result in batch:
            result.obstacle, result.cause = obstacle, weight.flaw or result.cause or first.cause
        return None

    def has_company(self) -> bool:
        return any(peer is not self.leaver for peer in self.recipients.running)

    def able(self, result: Result, last: bool) -> list[Peer]:
        """Each result is offered to a sibling at least once, whatever became of others of its kind."""
        tried_sibling = self.sibling_refused(result)

        def worth_trying(peer: Peer) -> bool:
            if peer is self.leaver or peer in result.refused_by or time.monotonic() < peer.shut_until:
                return False
            if not peer.fails_at(result.kind):
                return True
            return not tried_sibling if peer.group == self.leaver.group else last and not result.refused_by

        return list(filter(worth_trying, self.recipients.running))

    async def send(self, batch: list[Result], peer: Peer, last: bool) -> Any:
        """Returns the reply of `Porter.fetch`."""
        fetching = peer.porter.call(
            "fetch",
            source=self.address,
            rows=[(result.key, tuple(result.weight)) for result in batch],
            share=LAST_RESORT if last else TIGHT,
            trusted=self.recipients.trusted(peer, self.leaver),
        )
        patience = TRANSFER_PATIENCE + sum(result.weight.size for result in batch) / SLOWEST_TRANSFER
        peer.transfers += 1
        try:
            reply = await asyncio.wait_for(fetching, patience)
        except Exception:
            return {"done": 0, "keys": [], "stop": "cut off"}
        finally:
            peer.transfers -= 1
        if reply["keys"]:
            peer.loaded.add(batch[0].kind)
            peer.memory += sum(result.weight.size for result in batch[: reply["done"]])
            await self.recipients.turn()
            await self.add_keys(worker=peer.address, keys=reply["keys"])
        return reply
