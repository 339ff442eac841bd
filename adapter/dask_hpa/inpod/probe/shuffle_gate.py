"""Hold a P2P shuffle's start until the pods that are on their way have joined.

Its first transfer task asks the scheduler to create it, which pins the outputs. That call is delayed, so
nothing has begun that would have to run again.
"""

import asyncio
import time
from itertools import islice
from typing import Any

from dask_hpa.inpod.probe.ledger import Ledger
from dask_hpa.inpod.probe.needs import fits
from dask_hpa.inpod.probe.shuffles import is_plain, output_needs, output_workers
from dask_hpa.inpod.probe.slices import logger
from dask_hpa.inpod.probe.threads import held_back

SMALL_SHUFFLE_BYTES, SMALL_SHUFFLE_SECONDS = 2**26, 10.0
WORTH_WAITING = 0.25  # Workers to come, as a share of those that are there.
ADVICE_LASTS, ADVICE_PATIENCE = 2.0, 8.0
LISTEN_FOR, GIVE_UP_FOR = 30.0, 600.0


class ShuffleGate:
    def __init__(self, ledger: Ledger, longest: float) -> None:
        self.ledger, self.scheduler, self.longest = ledger, ledger.scheduler, longest
        self.coming: list[dict[str, Any]] = []
        self.as_of = self.listen_until = self.open_until = 0.0
        self.unheard = False  # No adapter answered the last time, so none is waited for.
        self.holding_since: float | None = None  # Shuffles share a deadline, or each would wait it out.
        self.gates: dict[Any, asyncio.Future[None]] = {}  # By barrier task.
        self.held: set[Any] = set()
        create = self.scheduler.handlers["shuffle_get_or_create"]

        async def create_when_due(**options: Any) -> Any:
            try:
                await self.pass_through(options)
            except Exception:
                logger.exception("dask-hpa: could not make a shuffle wait for pods")
            return create(**options)

        self.scheduler.handlers["shuffle_get_or_create"] = create_when_due

    def listening(self) -> bool:
        return time.monotonic() < self.listen_until

    def take(self, coming: list[dict[str, Any]], as_of: float) -> None:
        if as_of >= self.as_of:
            self.coming, self.as_of, self.unheard = coming, as_of, False

    async def pass_through(self, options: dict[str, Any]) -> None:
        spec = getattr(options.get("spec"), "data", options.get("spec"))
        name = options.get("shuffle_id") or options.get("id") or spec.id  # type: ignore[union-attr]
        barrier = self.scheduler.tasks.get(f"shuffle-barrier-{name}")
        if barrier is None or name in self.ledger.shuffles or barrier.worker_restrictions:
            return
        if barrier not in self.gates:
            asker = self.scheduler.tasks.get(options.get("key")) or next(iter(barrier.dependencies))
            if self.is_small(barrier, asker):
                return
            self.gates[barrier] = asyncio.ensure_future(self.hold(barrier, asker.prefix))
        await asyncio.shield(self.gates[barrier])

    def busy_for(self) -> float:
        computations = self.scheduler.computations
        return float(time.time() - computations[-1].start) if computations else 0.0

    def is_small(self, barrier: Any, transfer: Any) -> bool:
        """One side of a merge says nothing of the other, whose outputs it pins too."""
        output = next(iter(barrier.dependents), barrier)
        if sum(str(t.key).startswith("shuffle-barrier-") for t in islice(output.dependencies, 8)) > 1:
            return False
        states = transfer.prefix.states  # A rechunk can be many shuffles, each of them small.
        transfers = sum(states.get(state, 0) for state in ("waiting", "queued", "processing"))
        size = transfers * sum(task.get_nbytes() for task in transfer.dependencies)
        seconds = self.busy_for() * states.get("waiting", 0) / max(1, self.scheduler.total_nthreads)
        return 0 < size < SMALL_SHUFFLE_BYTES and seconds < SMALL_SHUFFLE_SECONDS

    async def hold(self, barrier: Any, prefix: Any) -> None:
        began = time.monotonic()
        recent = began - min(ADVICE_LASTS, self.busy_for())  # Older advice knew nothing of this job.
        held_back.append(prefix)
        try:
            while barrier.state == "waiting" and self.must_wait(barrier, began, recent):
                await asyncio.sleep(0.05)
        finally:
            held_back.remove(prefix)
            self.held.discard(barrier)
            del self.gates[barrier]
            if not self.held:
                self.holding_since = None

    def must_wait(self, barrier: Any, began: float, recent: float) -> bool:
        now = time.monotonic()
        self.listen_until = now + LISTEN_FOR
        if now - max(began, self.as_of) > ADVICE_PATIENCE:
            self.unheard = True
        if self.unheard or now - began > self.longest:
            return self.give_up(now) if barrier in self.held else False
        if self.as_of < recent:
            return True
        if not (patience := self.patience(barrier)):
            self.open_until = 0.0
            return False
        if now < self.open_until:
            return False
        if barrier not in self.held:
            self.held.add(barrier)
            logger.info("dask-hpa: %s waits for pods that are on their way", barrier.key)
        self.holding_since = self.holding_since or now
        return now - self.holding_since < min(patience, self.longest) or self.give_up(now)

    def give_up(self, now: float) -> bool:
        logger.warning("dask-hpa: pods are overdue, so a shuffle starts on the workers that are there")
        self.open_until = now + GIVE_UP_FOR
        return False

    def patience(self, barrier: Any) -> float:
        """How long the workers that would take its outputs may take. Zero if they are too few to matter."""
        needs = output_needs(barrier)
        coming = [group for group in self.coming if fits(needs, group["resources"])]
        if not coming:
            return 0.0
        present = output_workers(self.scheduler, barrier)
        plain_there = any(is_plain(worker.resources) for worker in present)
        if plain_there or any(is_plain(group["resources"]) for group in coming):
            coming = [group for group in coming if is_plain(group["resources"])]
            present = present if plain_there else []
        if sum(group["workers"] for group in coming) < max(1, WORTH_WAITING * len(present)):
            return 0.0
        return float(max(group["patience"] for group in coming))
