"""One process that stands for many schedulers: `replay.py HOST PORT`.

It first records the real probe's replies during a real job. A PUT to HOST:PORT then gives each loopback
address a `Script`, and that address answers with the recorded rows under the script's pod names.
Like the probe, it holds a long poll until its work changes, and sets aside the pods that it is told to.
"""

import asyncio
import contextlib
import itertools
import logging
import os
import random
import resource
import sys
import time

import msgspec
from aiohttp import web

PORT = 8787
THREADS, MEMORY = 4, 16 * 2**30
EMPTIED = {"aside": True, "keys": 0, "sole_keys": 0, "bytes": 0}


class Script(msgspec.Struct):
    pods: dict[str, str] = {}  # Each worker's name and address.
    busy: int = 0  # Workers that run short tasks, which hop about. The rest are idle.
    backlog: int = 0
    changing: bool = False  # Each reading has a random part of those busy workers, and of that backlog.
    # "hang" never answers, "endless" never stops, and "stall" stops just short of the adapter's limit.
    fault: str = ""


async def record():
    """Readings of a scheduler whose workers are all busy, and one after its job."""
    from distributed import Client, Scheduler, Worker

    from dask_hpa.inpod.probe import main as probe

    def task(seconds):
        time.sleep(seconds)
        return bytes(10_000)

    os.environ["DASK_HPA_POD_UID"] = "recorded"  # With no key, the probe would take no part in shrinks.
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with contextlib.AsyncExitStack() as stack:
        scheduler = await stack.enter_async_context(Scheduler(dashboard=False, **local))
        probe.dask_setup(scheduler)
        reporter = scheduler.plugins["dask-hpa"].reporter
        for _ in range(4):
            worker = Worker(scheduler.address, nthreads=THREADS, memory_limit=MEMORY, **local)
            await stack.enter_async_context(worker)
        client = await stack.enter_async_context(Client(scheduler.address, asynchronous=True))
        kinds = [("read", 0.03), ("parse", 0.1), ("fit", 0.4)] * 100
        keys = [f"{name}-{n}" for n, (name, _) in enumerate(kinds)]
        futures = client.map(task, [seconds for _, seconds in kinds], key=keys)
        busy = []
        while True:
            done = all(future.done() for future in futures)
            reply = msgspec.json.decode(await reporter.reply())
            reading = reply["reading"]
            if done:
                assert busy, "the job ended before the probe was read"
                return busy, reply
            under_way = all(row.get("running") and row.get("keys") for row in reading["workers"])
            if under_way and all(kind["seconds"] for kind in reading["kinds"]):
                busy.append(reply)
            await asyncio.sleep(0.05)


class Standing:
    """What one scheduler has been told, and who waits for it to change."""

    def __init__(self):
        self.changed, self.aside, self.locks = asyncio.Event(), {}, {}

    def take(self, advice):
        if advice.get("aside") is not None:
            self.aside = {pod["uid"]: pod["name"] for pod in advice["aside"]}
        self.locks[advice.get("sender")] = advice.get("locks", [])

    def shrinks(self):
        groups = set().union(*self.locks.values())
        locks = {group: [sender for sender in self.locks if group in self.locks[sender]] for group in groups}
        return {"pods": dict.fromkeys(self.aside, "empty"), "locks": locks}


def fingerprint(script):
    """As the probe's, it changes when the runnable tasks halve or double."""
    if script.changing:
        return str(random.random())
    return f"{len(script.pods)}-{(script.busy * THREADS + script.backlog).bit_length()}"


class Replay:
    def __init__(self, busy, idle):
        self._busy, self._idle = busy, idle["reading"]["workers"]
        self._scripts, self._listeners, self._asked_at = {}, {}, {}
        self._longest_gap, self._standing = 0.0, {}
        self._server = web.Server(self._answer, access_log=None, handler_cancellation=True)

    async def control(self, request):
        """PUT sets scripts; null closes an address. GET gives the longest wait between readings."""
        if request.method == "GET":
            now = time.monotonic()
            longest = max([self._longest_gap, *(now - at for at in self._asked_at.values())])
            self._longest_gap = 0.0
            return web.json_response(longest)
        scripts = msgspec.json.decode(await request.content.read(), type=dict[str, Script | None])
        for host, script in scripts.items():
            standing = self._standing.setdefault(host, Standing())
            standing.changed.set()
            standing.changed.clear()
            if script is None:
                self._listeners.pop(host).close()
                self._asked_at.pop(host, None)
                del self._scripts[host], self._standing[host]
                continue
            self._scripts[host] = script
            if host not in self._listeners:
                loop = asyncio.get_running_loop()
                self._listeners[host] = await loop.create_server(self._server, host, PORT)
        return web.json_response(None)

    async def _answer(self, request):
        host, now = request.transport.get_extra_info("sockname")[0], time.monotonic()
        if (script := self._scripts.get(host)) is None:
            request.transport.abort()
            return web.Response()
        if request.method == "POST":
            self._standing[host].take(msgspec.json.decode(await request.read()))
            return web.Response(status=204)
        if after := request.query.get("after"):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(float(request.query["wait"])):
                    while host in self._scripts and fingerprint(self._scripts[host]) == after:
                        await self._standing[host].changed.wait()
            if (script := self._scripts.get(host)) is None:
                return web.Response(status=503)
        headers, now = {"Dask-HPA-Waited": f"{time.monotonic() - now:.3f}"}, time.monotonic()
        self._longest_gap = max(self._longest_gap, now - self._asked_at.get(host, now))
        self._asked_at[host] = now
        if not script.fault:
            return web.Response(
                body=self._reply(host, script), content_type="application/json", headers=headers
            )
        if script.fault != "hang":
            response = web.StreamResponse()
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                for _ in itertools.count() if script.fault == "endless" else range(127):
                    await response.write(b" " * 2**16)
                    await asyncio.sleep(0)
        return await asyncio.Future()

    def _reply(self, host, script):
        reply, standing = random.choice(self._busy), self._standing[host]
        reading, aside = reply["reading"], set(standing.aside.values())
        part = random.random() if script.changing else 1
        serving = [name for name in script.pods if name not in aside]
        busy = set(random.sample(serving, min(round(2 * part * script.busy), script.busy, len(serving))))
        backlog = round(max(0, 2 * part - 1) * script.backlog)
        rows = [
            random.choice(reading["workers"] if name in busy else self._idle)
            | {"name": name, "host": ip}
            | (EMPTIED if name in aside else {})
            for name, ip in script.pods.items()
        ]
        kinds = [kind | {"unstarted": backlog // len(reading["kinds"])} for kind in reading["kinds"]]
        reading = reading | {"scheduler_id": f"Scheduler-{host}", "workers": rows, "finished": 0}
        reading["kinds"] = kinds if busy or backlog else []
        return msgspec.json.encode(
            reply
            | {"worker_count": len(rows), "reading": reading, "fingerprint": fingerprint(script)}
            | {
                "shrinks": standing.shrinks(),
                "wishes": reply["wishes"] | {"turn": time.monotonic_ns() // 1000},
            }
        )


async def main(host, port):
    logging.disable(logging.WARNING)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    replay = Replay(*await record())
    server = web.Server(replay.control, access_log=None)
    await (await asyncio.get_running_loop().create_server(server, host, int(port))).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
