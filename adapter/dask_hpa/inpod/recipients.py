"""Choose the worker that is offered a leaving worker's results. It may still refuse them."""

import asyncio
import math
import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from dask_hpa.inpod.remote import RemotePorter

# Shares of a worker's memory limit. Dask spills above the first, pauses above the second, and kills at 0.95.
ROOMY, TIGHT, LAST_RESORT = 0.7, 0.8, 0.9
ASKED_AT_ONCE = 16
ANSWER_WITHIN, REST, SHUT_FOR = 3.0, 5.0, 60.0
HEARTBEAT_LAG = 2.0
STRIKES = 3
ANY_GPU_TAKES = 32 * 2**20  # A small part of what merely starting CUDA takes.


def group_of(pod_name: str) -> str:
    """A Deployment's pods add a hash and a suffix to its name. The operator has one for each worker."""
    return re.sub(r"-worker-[0-9a-f]{10}$", "", pod_name.rsplit("-", 2)[0])


class Peer:
    """A worker, as a sender or a possible recipient."""

    def __init__(self, address: str, rpc: Any, info: dict[str, Any]) -> None:
        self.address, self.porter = address, RemotePorter(rpc)
        self.limit: float = info["memory_limit"] or math.inf
        self.shape = info["nthreads"], info["memory_limit"], sorted(info["resources"] or ())
        self.group: str | None = None  # Known once it has answered.
        self.device = False
        self.memory = self.most_on_device = self.transfers = 0
        self.answered = self.rests_until = self.shut_until = -math.inf
        self.loaded: set[str] = set()  # Kinds of result.
        self.strikes: Counter[str] = Counter()

    @property
    def resting(self) -> bool:
        return time.monotonic() < self.rests_until

    def rest(self) -> None:
        self.rests_until = time.monotonic() + REST

    def has_room(self, size: int, share: float) -> bool:
        return self.memory + size <= share * self.limit

    def fails_at(self, kind: str) -> bool:
        """Its image seems to lack a package that this kind of result needs."""
        return self.strikes.get(kind, 0) >= STRIKES and kind not in self.loaded

    async def introduce(self) -> None:
        facts = await self.porter.call("introduce")
        self.group, self.device, self.memory = group_of(facts["pod"]), facts["device"], facts["memory"]
        self.most_on_device, self.answered = facts["most_on_device"], time.monotonic()

    async def ask(self) -> bool:
        """Learn its group, and its memory as it is now. Returns whether it answered."""
        try:
            await asyncio.wait_for(self.introduce(), ANSWER_WITHIN)
            return True
        except (OSError, asyncio.TimeoutError):
            self.rest()
        except Exception:  # It runs no functions.
            self.rest()
            self.shut_until = time.monotonic() + SHUT_FOR
        return False


class Recipients:
    """A scheduler's workers. All the copies that one process makes share them."""

    def __init__(
        self, connect: Callable[[str], Any], listing: Callable[[], Awaitable[Any]], fresh_for: float
    ) -> None:
        self.connect, self.listing, self.fresh_for = connect, listing, fresh_for
        self.known: dict[str, Peer] = {}
        self.running: list[Peer] = []
        self.refreshed = -math.inf
        self.lock = asyncio.Lock()

    async def turn(self) -> None:
        """Lets one copy go on in each turn of the event loop, which may be the scheduler's."""
        async with self.lock:
            await asyncio.sleep(0)

    async def refresh(self, at_once: bool = False) -> None:
        await self.turn()
        if at_once or time.monotonic() - self.refreshed >= self.fresh_for:
            listed, now = await self.listing(), time.monotonic()
            self.known = {a: self.known.get(a) or Peer(a, self.connect(a), w) for a, w in listed.items()}
            for address, peer in self.known.items():
                if now - peer.answered > HEARTBEAT_LAG:
                    peer.memory = listed[address]["metrics"].get("memory", 0)
            self.running = [self.known[a] for a, info in listed.items() if info["status"] == "running"]
            self.refreshed = now
            await self.turn()

    def trusted(self, peer: Peer, leaver: Peer) -> int:
        """What a GPU of unknown size may be given: no more than one is seen to hold."""
        alike = (other for other in self.running if other.group == peer.group)
        return max(ANY_GPU_TAKES, *(other.most_on_device for other in (leaver, *alike)))

    async def choose(
        self, leaver: Peer, able: Sequence[Peer], size: int, needs_device: bool, last: bool
    ) -> Peer | None:
        """One of the leaver's group with room, or else any worker with room. `last` settles for less."""
        fullest = LAST_RESORT if last else TIGHT

        def rank(peer: Peer) -> tuple[Any, ...]:
            unfit, fullness = needs_device and not peer.device, peer.memory / min(peer.limit, 2**62)
            return unfit, not peer.has_room(size, ROOMY), peer.group != leaver.group, peer.transfers, fullness

        for _ in range(len(able) + 1):
            peers = [peer for peer in able if not peer.resting and peer.has_room(size, fullest)]
            await self.find_sibling(leaver, peers, size)
            await self.turn()
            best = min((p for p in peers if p.group is not None and not p.resting), key=rank, default=None)
            if best is None or (needs_device and not (last or best.device)):
                if all(peer.group is not None or peer.resting for peer in peers):
                    break
                continue
            was_roomy = best.has_room(size, ROOMY)
            best.transfers += 1  # So that copies which choose meanwhile spread out.
            try:
                if await best.ask() and best.has_room(size, ROOMY if was_roomy else fullest):
                    return best
            finally:
                best.transfers -= 1
            await self.turn()
        return None

    async def find_sibling(self, leaver: Peer, peers: Sequence[Peer], size: int) -> None:
        """Asks few workers of a large cluster: those that look like the leaver, and one round of others."""
        unknown = [peer for peer in peers if peer.group is None]
        unknown.sort(key=lambda peer: (peer.shape != leaver.shape, peer.memory))
        while unknown and not any(
            p.group == leaver.group and not (p.resting or p.transfers) and p.has_room(size, ROOMY)
            for p in peers
        ):
            asked, unknown = unknown[:ASKED_AT_ONCE], unknown[ASKED_AT_ONCE:]
            await asyncio.gather(*(self.ask_once(peer) for peer in asked))
            await self.turn()
            if asked[-1].shape != leaver.shape:
                break

    async def ask_once(self, peer: Peer) -> None:
        await self.turn()
        if peer.group is None and not peer.resting:
            await peer.ask()
