"""Find the pod's workers, and see them all leave."""

import asyncio
import signal
import time
from typing import Any

from dask_hpa.inpod.drain.logs import log
from dask_hpa.inpod.drain.pod import Listener, Pod, find_scheduler, split_address
from dask_hpa.inpod.drain.session import QUICK_POLL, Session
from dask_hpa.inpod.drain.worker import Worker


class Drain:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.workers: dict[Listener, Worker] = {}
        self.searched = False

    def mute_processes(self) -> set[int]:
        """Workers that have left the scheduler, and that would not hear SIGTERM."""
        return {w.listener.pid for w in self.workers.values() if w.left_mute}

    def adopt(self, listener: Listener | None, scheme: str, address: str | None = None) -> None:
        if listener and listener not in self.workers:
            self.workers[listener] = Worker(self.session, listener, scheme, address)

    def adopt_titled(self) -> None:
        for process in self.session.pod.processes:
            if process.titled_address:
                scheme, _, port = split_address(process.titled_address)
                self.adopt(self.session.pod.listeners.get(port), scheme)

    def adopt_listed(self, listed: dict[str, Any]) -> None:
        """Only sockets of our own processes are dialled, and only those that look like a listed worker's."""
        listeners = self.session.pod.listeners
        # Behind a Service, the scheduler may know a worker by another port than the one it listens on.
        declared = [split_address(p.option("--listen-address") or "")[2] for p in self.session.pod.launchers]
        likely = []
        for address, info in listed.items():
            scheme, _, port = split_address(address)
            if listener := self.session.pod.listener_at(address):
                self.adopt(listener, scheme, address)
                self.workers[listener].nanny_address = info["nanny"]
            elif all(service in listeners for service in info["services"].values()):
                likely += [(listeners.get(candidate), scheme) for candidate in (port, *declared)]
        for listener, scheme in likely:
            self.adopt(listener, scheme)

    def expects_more(self) -> bool:
        """Whether a worker may be about to join, and would take tasks as soon as the hook had ended."""
        found = sum(w.settled or (w.address is not None and w.task.done()) for w in self.workers.values())
        expected = self.session.pod.expected_workers(self.session.nannies)
        return found < max(expected, 1) and self.session.pod.may_gain_worker(self.session.options.startup)

    async def search(self) -> None:
        """Keep looking for workers while the pod's sockets change or one is still to come."""
        seen = None
        while True:
            began, listeners = time.monotonic(), self.session.pod.listeners
            if (
                self.session.scheduler is not None
                and listeners
                and (listeners != seen or self.expects_more())
            ):
                self.adopt_listed(await self.session.listed_workers())
                seen = listeners
            self.searched = True
            await asyncio.sleep(max(2 * QUICK_POLL, min(4 * (time.monotonic() - began), 1)))

    async def watch_scheduler(self) -> None:
        """Returns when it is gone: no worker is connected to it, and its port takes no connection."""
        while True:
            if self.session.scheduler is not None:
                _, host, port = split_address(self.session.scheduler.address)
                if port not in self.session.pod.remote_ports and not any(
                    w.settled for w in self.workers.values()
                ):
                    try:
                        (await asyncio.wait_for(asyncio.open_connection(host, port), 5))[1].close()
                    except (OSError, asyncio.TimeoutError):
                        return
            await asyncio.sleep(1)

    def unfinished(self) -> list[Worker]:
        known = {w.listener.pid for w in self.workers.values() if w.name is not None}
        for worker in self.workers.values():
            closed = self.session.pod.listeners.get(worker.listener.port) != worker.listener
            mistaken = worker.name is None and worker.address is None and worker.listener.pid in known
            if (closed and not worker.being_removed) or mistaken:
                worker.stop()
        return [w for w in self.workers.values() if not w.task.done()]

    async def run(self) -> str:
        """Returns one word for what was cut short, or nothing if the pod's workers left in order."""
        searching = asyncio.ensure_future(self.session.persist(self.search))
        scheduler_gone = asyncio.ensure_future(self.watch_scheduler())
        interrupted = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)
        while time.monotonic() < self.session.deadline:
            if self.session.scheduler is None:
                self.session.use_scheduler(
                    self.session.options.scheduler or find_scheduler(self.session.pod.launcher)
                )
            self.adopt_titled()
            waiting = self.unfinished()
            if interrupted.is_set():
                searching.cancel()
                await asyncio.wait_for(
                    asyncio.gather(*(w.resume() for w in waiting), return_exceptions=True), 10
                )
                log.warning("interrupted; workers that had not left are back in service")
                return "Interrupted"
            if scheduler_gone.done():
                log.info("the scheduler is gone")
                return ""
            if not waiting and (self.searched or not self.session.pod.listeners) and not self.expects_more():
                return self.conclude()
            if not waiting and self.searched:
                self.session.say_once("starting", "waiting for a worker that is still starting")
            await asyncio.wait(
                [scheduler_gone, *(w.task for w in waiting)],
                timeout=self.session.poll_period() if waiting else 2 * QUICK_POLL,
                return_when=asyncio.FIRST_COMPLETED,
            )
            self.session.pod = Pod()
        log.warning("the grace period is over")
        return "OutOfTime"

    def conclude(self) -> str:
        if self.session.scheduler is None and self.session.pod.listeners:
            log.error("cannot tell the scheduler's address from the pod's processes; pass --scheduler")
            return "NoScheduler"
        if not any(w.address for w in self.workers.values()):
            log.info("no worker of this pod is connected to the scheduler")
        return next((w.failure for w in self.workers.values() if w.failure), "")
