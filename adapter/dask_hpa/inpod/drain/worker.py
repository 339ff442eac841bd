"""One worker's departure."""

import asyncio
import inspect
import os
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from dask_hpa.inpod.copier import Copier
from dask_hpa.inpod.drain.freeze import fails_liveness
from dask_hpa.inpod.drain.logs import log
from dask_hpa.inpod.drain.pod import POD_ENV, Listener, pod_variables, split_address
from dask_hpa.inpod.drain.remote import IS_IN_SHUFFLE, WARN_CLIENTS, allow_restarts, take_hold
from dask_hpa.inpod.drain.session import QUICK_POLL, Session
from dask_hpa.inpod.printable import printable
from dask_hpa.inpod.remote import run_remotely

SILENCE = 1.0  # A worker that is mute for this long is shut off from the scheduler's side.
IDLE_TICKS = 5  # CPU time that a process may use and still count as doing nothing.
NAMED_LOSSES = 20
RECIPIENT = "another worker to take its data"


class Worker:
    """Two loops, so that neither a mute worker nor a slow scheduler holds up the other's work."""

    def __init__(self, session: Session, listener: Listener, scheme: str, address: str | None) -> None:
        self.session, self.listener = session, listener
        self.rpc = session.connect(listener.address(scheme))
        self.address = address  # As the scheduler knows it. Set only when certain.
        self.name: str | None = None
        self.nanny_address: str | None = None
        self.nanny: Any = None  # Set once it has been told not to restart the worker.
        self.answered = time.monotonic()
        self.settled = False  # It is steered, and no nanny will replace it.
        self.in_shuffle = False  # The scheduler's word, which comes before the worker gets its first shard.
        self.report: dict[str, Any] = {"shuffling": False, "actors": []}
        self.waiting_for = "an answer"
        self.stranded_since: float | None = None
        self.failure = ""  # One word for the adapter, if something was cut short.
        self.being_removed = False  # Its socket may close before the scheduler's reply arrives.
        self.left_mute = False
        self.shutting_off: asyncio.Future[Any] | None = None
        self.steering = asyncio.ensure_future(session.persist(self.steer))
        self.task = asyncio.ensure_future(self.leave())

    @cached_property
    def copier(self) -> Copier:
        return Copier(self.session.recipients, str(self.address), self.session.scheduler.add_keys)

    @property
    def silence(self) -> float:
        return time.monotonic() - self.answered

    def stop(self) -> None:
        self.steering.cancel()
        self.task.cancel()

    async def steer(self) -> None:
        facts = await run_remotely(self.rpc.run, take_hold, variables=pod_variables(), hook=os.getpid())
        if facts is None:
            self.address = None
            self.task.cancel()
            return
        self.name, self.nanny_address = facts.name, facts.nanny
        self.session.use_scheduler(facts.scheduler)
        while True:
            in_time = time.monotonic() < self.session.cutoff
            self.report = await self.rpc.dask_hpa_steer(
                keep_working=self.in_shuffle and in_time, mind_shuffles=in_time
            )
            self.answered = time.monotonic()
            await self.forbid_restarts()
            self.settled = True
            await asyncio.sleep(self.session.poll_period() / 2)

    async def forbid_restarts(self) -> None:
        """A nanny replaces a worker that crashes, and one that hears of its removal by heartbeat."""
        scheme, _, port = split_address(self.nanny_address or "")
        listener = self.session.pod.listeners.get(port)
        if listener and self.nanny is None:
            nanny = self.session.connect(listener.address(scheme))
            count = await asyncio.wait_for(run_remotely(nanny.run, allow_restarts, allowed=False), 10)
            self.session.nannies[listener.pid] = max(count, self.session.nannies.get(listener.pid, 1))
            self.nanny = nanny

    async def resume(self) -> None:
        self.stop()
        if self.name is not None:
            await self.rpc.dask_hpa_steer(keep_working=True)
        if self.nanny:
            await run_remotely(self.nanny.run, allow_restarts, allowed=True)

    async def leave(self) -> None:
        await self.leave_scheduler()
        if self.address and self.settled and not self.left_mute:
            # SIGTERM follows the hook, and would give its plugins 8 s to tear down. `Drain` ends this wait
            # when the worker stops listening.
            await asyncio.sleep(max(0.0, self.session.cutoff - time.monotonic()))

    async def leave_scheduler(self) -> None:
        session = self.session
        orderly, freezing = (
            asyncio.ensure_future(session.persist(step))
            for step in (self.leave_when_ready, self.until_frozen)
        )
        try:
            patience = max(0.0, session.cutoff - time.monotonic())
            await asyncio.wait([orderly, freezing], timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if orderly.done() and orderly.result():
                return
            if freezing.done():
                self.failure = "Frozen"
                log.warning("%s: frozen, so nothing can be copied from it", self.address)
            elif orderly.done() and self.stranded_since is None:
                self.failure = "Unmovable"
            else:
                self.failure = "NoRecipient" if self.waiting_for == RECIPIENT else "OutOfTime"
                name = self.address or self.name
                log.warning("%s: out of time while waiting for %s", name, self.waiting_for)
            orderly.cancel()
            if await self.identify():
                await self.leave_now()
        finally:
            self.left_mute = self.address is not None and self.silence > SILENCE
            for task in (orderly, freezing, self.steering):
                task.cancel()

    async def until_frozen(self) -> None:
        """Mute for long, and either failing its liveness probe or with no task to excuse it."""
        last_word, cpu = None, 0
        while True:
            await asyncio.sleep(SILENCE)
            used = sum(p.cpu for p in self.session.pod.processes if p.pid == self.listener.pid)
            if last_word != self.answered:
                last_word, cpu = self.answered, used
            if self.address and self.silence > self.session.options.frozen_after:
                idle = used - cpu <= IDLE_TICKS and not await self.has_tasks()
                if (idle or await fails_liveness()) and last_word == self.answered:
                    return

    async def has_tasks(self) -> bool:
        return any((await self.session.scheduler.processing(workers=[self.address])).values())

    async def identify(self) -> bool:
        """Returns whether the scheduler lists this worker."""
        while self.address is None and self.name is None:
            await asyncio.sleep(QUICK_POLL)
        if self.address is None:
            # Names are unique at a scheduler, and a worker answers only after it has joined.
            listed = await self.session.listed_workers()
            self.address = next((a for a, w in listed.items() if str(w["name"]) == self.name), None)
        return self.address is not None

    async def leave_when_ready(self) -> bool:
        """Returns False if there are results that waiting will not save."""
        if not await self.identify():
            return True
        while True:
            began = time.monotonic()
            outcome = await self.advance()
            if isinstance(outcome, bool):
                return outcome
            if outcome:
                self.wait_for(outcome)
            if self.stranded_since and began - self.stranded_since > self.session.options.recipient_wait:
                return False
            # Ask a struggling scheduler less often.
            await asyncio.sleep(max(self.session.poll_period(), min(time.monotonic() - began, 1)))

    def wait_for(self, obstacle: str) -> None:
        if obstacle != self.waiting_for:
            self.waiting_for = obstacle
            log.info("%s: waiting for %s", self.address, obstacle)

    async def advance(self) -> str | bool:
        """Take the next step. Returns what is in the way ("" if not worth a log line), or how it ended."""
        scheduler = self.session.scheduler
        stranded_since, self.stranded_since = self.stranded_since, None
        if not await scheduler.ncores(workers=[self.address]):
            log.info("%s: the scheduler no longer lists it", self.address)
            return True
        if self.report["shuffling"] or (self.in_shuffle and await self.ask_about_shuffle()):
            return "a shuffle"
        running = await scheduler.ncores_running()
        mute = self.silence > SILENCE
        if self.address in running:
            if mute and not await self.ask_about_shuffle():
                self.shut_off()
            return ""

        # The order matters: a task that ends after this question would add a key.
        busy = await self.has_tasks()
        exposed = await self.exposed_keys(anyone_running=bool(running))
        if exposed and running and not mute and self.name is not None and await self.copier.copy(exposed):
            return "its data to be copied"
        if busy:
            return "running tasks"
        if self.report["actors"]:
            return "actors to be released"
        if exposed and mute:
            return "an answer"
        if exposed and all(map(self.copier.is_hopeless, exposed)):
            return False
        if exposed:
            self.stranded_since = stranded_since or time.monotonic()
            return RECIPIENT
        if not (self.settled or mute):
            return ""
        with suppress(Exception):  # A mute worker's nanny has not been told yet, and may be mute too.
            await self.forbid_restarts()
        if await self.ask_about_shuffle():
            return ""
        return await self.retire() or ""

    def shut_off(self) -> None:
        """The scheduler answers only when the data has moved, which is after the worker has woken."""
        if self.shutting_off is None or self.shutting_off.done():
            retire = self.session.scheduler.retire_workers
            call = retire(workers=[self.address], remove=False, close_workers=False)
            self.shutting_off = asyncio.gather(call, return_exceptions=True)

    async def exposed_keys(self, anyone_running: bool) -> list[Any]:
        """Keys with no copy on a running worker. Dask itself would count a copy on another leaver."""
        scheduler, actors = self.session.scheduler, set(self.report["actors"])
        held = await scheduler.has_what(workers=[self.address])
        keys = [key for keys in held.values() for key in keys if key not in actors]
        if not keys or not anyone_running:
            return keys
        holders = await scheduler.who_has(keys=keys)
        # Asked last: a holder that starts to leave after this will find the key among its own.
        running = set(await scheduler.ncores_running()) - {self.address}
        return [key for key, where in holders.items() if where and running.isdisjoint(where)]

    async def ask_about_shuffle(self) -> bool:
        try:
            call = self.session.scheduler.run_function
            self.in_shuffle = await run_remotely(call, IS_IN_SHUFFLE, address=self.address)
        except (ValueError, RuntimeError):  # The scheduler runs no functions; the worker's word must do.
            self.in_shuffle = False
        return self.in_shuffle

    async def retire(self) -> bool:
        self.being_removed = True
        try:
            call = self.session.scheduler.retire_workers
            reply = await call(workers=[self.address], remove=True, close_workers=True)
        finally:
            self.being_removed = False
        if reply:
            log.info("%s: retired", self.address)
        return bool(reply)

    async def leave_now(self) -> None:
        """Save what data can be saved. SIGTERM would also count against every task of this worker."""
        from distributed import Scheduler

        async def save_and_retire() -> bool:
            exposed = await self.exposed_keys(anyone_running=True)
            while exposed and self.name is None:
                await asyncio.sleep(QUICK_POLL)
            while exposed and await self.copier.copy(exposed, last=True):
                exposed = await self.exposed_keys(anyone_running=True)
            return not exposed and await self.retire()

        with suppress(asyncio.TimeoutError):
            patience = (self.session.deadline - time.monotonic()) * 0.7
            saving = self.failure != "Frozen"
            if saving and await asyncio.wait_for(self.session.persist(save_and_retire), patience):
                if self.failure != "OutOfTime":  # The last try worked.
                    self.failure = ""
                return
        await self.name_losses()
        with suppress(Exception):
            await self.forbid_restarts()
        parameters = inspect.signature(Scheduler.remove_worker).parameters
        planned = {"expected" if "expected" in parameters else "safe": True}
        self.being_removed = True
        await self.session.scheduler.unregister(address=self.address, stimulus_id="dask-hpa-drain", **planned)
        self.being_removed = False

    async def name_losses(self) -> None:
        """To the clients too, since the pod's log goes with the pod."""
        log.warning("%s: leaving anyway; actors and data that no other worker took are lost", self.address)
        lost = await self.exposed_keys(anyone_running=True)
        if lost:
            named = ", ".join(map(self.copier.describe, lost[:NAMED_LOSSES]))
            more = f" and {len(lost) - NAMED_LOSSES} more" * (len(lost) > NAMED_LOSSES)
            message = printable(f"pod {os.environ[POD_ENV[0]]} left with the only copy of {named}{more}")
            log.error("%s", message)
            with suppress(ValueError, RuntimeError):
                call = self.session.scheduler.run_function
                await run_remotely(call, WARN_CLIENTS, message=f"dask-hpa: {message}")
