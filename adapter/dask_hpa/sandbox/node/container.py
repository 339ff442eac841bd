"""One container's life: start, readiness, restarts, and the stop that a kubelet gives it."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable

import aiohttp

from dask_hpa.kube.client import Json
from dask_hpa.sandbox.node.launch import Launch, Waiting
from dask_hpa.sandbox.processes import Process

LEAST_TIME_AFTER_HOOK = 2.0  # The kubelet grants this much beyond the grace period.


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Container:
    def __init__(self, launch: Launch, changed: Callable[[], None]) -> None:
        self.spec, self.log = launch.container, launch.log
        self._launch, self._changed = launch, changed
        self.process: Process | None = None
        self.ready = False
        self.restarts = 0
        self.state: Json = {"waiting": {"reason": "ContainerCreating"}}
        self._last_state: Json = {}
        self._stopping = False

    def status(self) -> Json:
        return {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "ready": self.ready,
            "started": "running" in self.state,
            "restartCount": self.restarts,
            "state": self.state,
            "lastState": self._last_state,
        }

    async def run(self, restart_policy: str) -> None:
        while not self._stopping:
            try:
                await self._launch.prepare()
            except Waiting as waiting:
                self._wait(waiting.reason, str(waiting))
                await asyncio.sleep(1)
                continue
            if self._stopping:
                return
            code = await self._run_once()
            if self._stopping or restart_policy == "Never" or (restart_policy == "OnFailure" and code == 0):
                return
            self._last_state = self.state
            self._wait("CrashLoopBackOff", "back-off restarting failed container")
            await asyncio.sleep(min(2**self.restarts, 300))

    async def stop(self, deadline: Callable[[], float]) -> bool:
        """The preStop hook, then SIGTERM, then SIGKILL. Returns whether the hook failed.

        A second delete may bring `deadline` forward.
        """
        self._stopping = True
        if (process := self.process) is None:
            return False
        failed = False

        async def wait(*processes: Process, until: float = 0.0) -> None:
            while all(p.poll() is None for p in processes) and time.monotonic() < max(deadline(), until):
                await asyncio.sleep(0.05)

        if process.poll() is None and time.monotonic() < deadline():
            handler = self.spec.get("lifecycle", {}).get("preStop", {})
            words = handler.get("exec", {}).get("command")
            if "sleep" in handler:
                words = ["sleep", str(handler["sleep"]["seconds"])]
            hook = self._launch.start(words) if words else None
            if hook:
                await wait(process, hook)
                failed = bool(hook.poll())
            process.signal(signal.SIGTERM)
            await wait(process, until=time.monotonic() + LEAST_TIME_AFTER_HOOK)
            if hook:
                hook.kill()  # A hook dies with its container.
        process.kill()
        return failed

    async def _run_once(self) -> int:
        self.restarts += self.process is not None
        self.process = process = self._launch.start(self._launch.command)
        started = timestamp()
        self.state, self.ready = {"running": {"startedAt": started}}, "readinessProbe" not in self.spec
        self._changed()
        probing = asyncio.create_task(self._keep_readiness())
        try:
            while process.poll() is None:
                await asyncio.sleep(0.1)
        finally:
            probing.cancel()
        code = process.kill()
        code = 128 - code if code < 0 else code
        ending = {"exitCode": code, "reason": "Error" if code else "Completed"}
        self.state = {"terminated": {**ending, "startedAt": started, "finishedAt": timestamp()}}
        self.ready = False
        self._changed()
        return code

    def _wait(self, reason: str, message: str) -> None:
        self.state = {"waiting": {"reason": reason, "message": message}}
        self._changed()

    async def _keep_readiness(self) -> None:
        """An unready container is asked often, whatever its probe's delay and period, to save tests time."""
        failures = 0
        while probe := self.spec.get("readinessProbe"):
            failures += 1
            with contextlib.suppress(OSError, aiohttp.ClientError):
                async with asyncio.timeout(probe["timeoutSeconds"]):
                    if await self._launch.passes(probe):
                        failures = 0
            ready = not failures or (self.ready and failures < probe["failureThreshold"])
            if ready != self.ready:
                self.ready = ready
                self._changed()
            await asyncio.sleep(probe["periodSeconds"] if ready else 0.25)
