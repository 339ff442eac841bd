"""What the probe costs a scheduler: `python -m tests.benchmarks.probe`. Exits 1 on a miss.

The Scheduler and the Client are real. The workers are simulated in a second process: each holds a
TCP connection, sends heartbeats, and reports its tasks done at a pace that keeps the scheduler busy.
Two scrapers read once a second. Costs are CPU time, so a busy machine does not blur them.
"""

import argparse
import asyncio
import gc
import json
import logging
import os
import pickle
import resource
import signal
import statistics
import subprocess
import sys
import threading
import time
import types
from contextlib import suppress

import dask
from distributed import Client, Scheduler, Worker
from distributed.comm import CommClosedError, connect
from distributed.scheduler import heartbeat_interval
from distributed.versions import get_versions

from dask_hpa.inpod.probe import handover, route, weights
from dask_hpa.inpod.probe import main as probe
from dask_hpa.scrape import ScrapeError, Scraper, Target, open_session
from tests.benchmarks.meters import SIZE_SLACK, SMALLER_LOADS, TIME_SLACK, Verdicts, machine_load, note

LOADS = ("queued", "no-worker", "assigned", "waiting")
WAITING_STAGES = 50
THREADS, PER_RACK = 4, 10
RESULT_TYPE = pickle.dumps(int)


class SimulatedWorker:
    def __init__(self, number, metrics, resources):
        self.address = f"tcp://127.0.0.1:{20000 + number}"  # Never dialled: no task has inputs.
        self.name, self.metrics, self.resources = f"worker-{number:04}-7d9f8b6c5-x2k4q", metrics, resources
        self.waiting, self.running = {}, {}

    async def join(self, scheduler, versions):
        self.comm = await connect(scheduler, timeout=600)
        await self.comm.write(
            {"op": "register-worker", "reply": False, "address": self.address, "status": "running"}
            | {"nthreads": THREADS, "name": self.name, "now": time.time(), "resources": self.resources}
            | {"memory_limit": 2**34, "local_directory": "", "services": {}, "nanny": None, "extra": {}}
            | {"versions": versions, "metrics": self.metrics, "stimulus_id": "join", "server_id": self.name}
        )
        await self.comm.read()
        self.comm.deserialize = False
        self.listener = asyncio.create_task(self.listen())

    async def listen(self):
        with suppress(CommClosedError):
            while True:
                for message in await self.comm.read():
                    if message["op"] == "compute-task":
                        self.waiting[message["key"]] = message["run_id"]
                    elif message["op"] == "steal-request":
                        key = message["key"]
                        state = "executing" if self.waiting.pop(key, None) is None else "constrained"
                        reply = {"op": "steal-response", "key": key, "state": state}
                        await self.comm.write([reply | {"stimulus_id": message["stimulus_id"]}])

    async def work(self, scheduler, period, offset, task_seconds):
        beats = await connect(scheduler, timeout=600)
        next_beat = time.time() + offset * period
        await asyncio.sleep(offset * task_seconds)
        while True:
            now = time.time()
            span = [{"action": "compute", "start": now - task_seconds, "stop": now}]
            done = {"op": "task-finished", "nbytes": 28, "typename": "int", "type": RESULT_TYPE}
            done |= {"startstops": span, "metadata": {}, "thread": 1, "stimulus_id": "done"}
            messages = [done | {"key": key, "run_id": run} for key, run in self.running.items()]
            keys = [
                key for key, _ in zip(self.waiting, range(1 if self.resources else THREADS), strict=False)
            ]
            self.running = {key: self.waiting.pop(key) for key in keys}
            if messages:
                await self.comm.write(messages)
            if now > next_beat:
                beat = {
                    "op": "heartbeat_worker",
                    "address": self.address,
                    "now": now,
                    "metrics": self.metrics,
                }
                await beats.write(beat | {"executing": dict.fromkeys(self.running, 0.0)})
                await beats.read()
                next_beat = now + period
            await asyncio.sleep(task_seconds)


async def drive(address, port, load, tasks, count, rate):
    """The client, the workers and the adapters. It tells the scheduler's process of each phase."""

    async def phase(name):
        print(name, flush=True)
        await asyncio.to_thread(sys.stdin.readline)

    async with Worker(address, host="127.0.0.1", dashboard_address="127.0.0.1:0") as real:
        metrics, versions = await real.get_metrics(), get_versions()
    racks = count // PER_RACK
    workers = [
        SimulatedWorker(n, metrics, {f"GPU{n % racks}": 1} if load == "assigned" else {})
        for n in range(count)
    ]
    # In "assigned" a tenth join late, for the probe to hand tasks to.
    early = count - racks if load == "assigned" else count
    for worker in workers[:early]:
        await worker.join(address, versions)
    client = await Client(address, asynchronous=True, timeout=600)
    await phase("submit")
    if load == "assigned":
        batches = [(tasks // racks, {f"GPU{rack}": 1}) for rack in range(racks)]
    elif load == "waiting":
        batches = [(tasks // WAITING_STAGES, {"TPU": 1}), (tasks // 5, None)]
    else:  # Tasks that cannot run need others beside them, or there is no throughput to lose.
        batches = [(tasks, None)] if load == "queued" else [(tasks, {"TPU": 1}), (tasks // 5, None)]
    futures = [
        client.map(abs, range(size), key=[f"job{b % 10}-{b}-{n}" for n in range(size)], resources=resources)
        for b, (size, resources) in enumerate(batches)
    ]
    runnable = len(futures[0]) if load == "waiting" else tasks
    stage, stages = futures[0], []
    for depth in range(WAITING_STAGES - 1 if load == "waiting" else 0):  # They wait for the TPU tasks.
        stage = client.map(abs, stage, key=[f"stage{'x' * depth}-{n}" for n in range(len(stage))])
        stages.append(stage)
    await phase(f"await {sum(map(len, futures))} {sum(map(len, stages))}")
    for worker in workers[early:]:
        await worker.join(address, versions)
    gc.freeze()

    async def poll(session):
        scraper = Scraper(session, Target("127.0.0.1", port))
        while True:
            try:
                reading = await scraper.read()
            except ScrapeError as error:
                print(error.kind, flush=True)
                continue
            assert len(reading.workers) == count
            assert sum(kind.unstarted for kind in reading.kinds) > runnable / 2
            assert bool(reading.stages) == bool(stages)
            print("read", flush=True)
            await asyncio.sleep(1)

    async with open_session() as session:
        await phase("run")
        period, task_seconds = (
            heartbeat_interval(count),
            count * (1 if load == "assigned" else THREADS) / rate,
        )
        jobs = [worker.work(address, period, n / count, task_seconds) for n, worker in enumerate(workers)]
        await asyncio.gather(poll(session), poll(session), *jobs)


class Meter:
    """Times the probe's code inside the scheduler."""

    def __init__(self):
        self.hook = self.timers = self.longest = self.longest_with_gc = self.collections = 0.0
        self.surveys = []
        gc.callbacks.append(self.collecting)

    def collecting(self, phase, info):
        # A collection walks the scheduler's own objects, whichever allocation sets it off.
        if threading.current_thread() is threading.main_thread():
            self.collections += time.thread_time() * (1 if phase == "stop" else -1)

    def cpu(self):
        return time.thread_time() - self.collections

    def watch_hook(self, plugin):
        transition, clock = plugin.transition, time.perf_counter

        clock_cost = statistics.median(-clock() + clock() for _ in range(1000))

        def timed(*args, **kwargs):
            began = clock()
            transition(*args, **kwargs)
            # The CPU clock is too slow to read here, so cut off the calls that were preempted.
            self.hook += min(clock() - began - clock_cost, 1e-4)

        plugin.transition = timed

    def watch_surveys(self):
        in_slices = route.in_slices

        async def timed(steps):
            spent = await in_slices(steps)
            if steps.__qualname__ == "Survey.steps":
                self.surveys.append(spent)
            return spent

        route.in_slices = timed

    def watch(self, owner, name):
        function = getattr(owner, name)

        @types.coroutine
        def stepped(coroutine):
            while True:
                began, with_gc = self.cpu(), time.thread_time()
                try:
                    waits_for = coroutine.send(None)
                except StopIteration as stop:
                    return stop.value
                finally:
                    spent = self.cpu() - began
                    self.timers, self.longest = self.timers + spent, max(self.longest, spent)
                    self.longest_with_gc = max(self.longest_with_gc, time.thread_time() - with_gc)
                yield waits_for

        async def timed(*args, **kwargs):
            return await stepped(function(*args, **kwargs))

        setattr(owner, name, timed)


async def measure(load, tasks, workers, rate, seconds):
    meter = Meter()
    async with Scheduler(host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0") as scheduler:
        meter.watch(route.Route, "_execute")
        meter.watch(handover.Handover, "one_round")
        meter.watch(weights.Weights, "one_round")
        meter.watch_surveys()
        os.environ["DASK_HPA_POD_UID"] = "a-key"  # With one, it also watches for what holds a worker.
        probe.dask_setup(scheduler)
        ledger = scheduler.plugins["dask-hpa"]
        meter.watch_hook(ledger)
        if load == "assigned":  # Dask's own balancing would take minutes over so many assigned tasks.
            await scheduler.extensions["stealing"].stop()
        driver = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", __spec__.name, "--drive"),
            json.dumps([scheduler.address, scheduler.http_server.port, load, tasks, workers, rate]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        try:
            await driver.stdout.readline()
            began = time.process_time()
            driver.stdin.write(b"\n")
            total, waiting = map(int, (await driver.stdout.readline()).split()[1:])
            while len(ledger.tally_of) < total or len(scheduler.tasks) < total + waiting:
                await asyncio.sleep(0.5)
            submit_cpu, submit_hook = (
                cpu / (total + waiting) for cpu in (time.process_time() - began, meter.hook)
            )
            driver.stdin.write(b"\n")
            await driver.stdout.readline()
            meter.hook = meter.timers = 0.0
            began, wall = time.process_time(), time.monotonic()
            driver.stdin.write(b"\n")
            await asyncio.sleep(seconds)
            cpu, wall, done = (
                time.process_time() - began,
                time.monotonic() - wall,
                total - len(ledger.tally_of),
            )
            assert driver.returncode is None and done and meter.timers, "the load did not run"
            task_cpu = submit_cpu + (cpu - meter.timers - meter.hook) / done
            hook = submit_hook + meter.hook / done
            result = {"block": meter.longest, "timers": meter.timers / wall, "hook": hook / task_cpu}
            result |= {"hook_seconds": hook, "task_seconds": task_cpu, "done": done}
            result |= {"with_gc": meter.longest_with_gc, "busy": cpu / wall, "rate": done / wall}
            logging.disable()
            driver.send_signal(signal.SIGSTOP)  # Were it to end, Dask would reschedule every task.
            outcomes = (await driver.stdout.read(2**16)).split()
            result |= {"read": outcomes.count(b"read"), "asked": len(outcomes)}
            size = len(await ledger.reporter.reply())
            print(
                json.dumps(result | {"survey": statistics.median(meter.surveys), "bytes": size}), flush=True
            )
        finally:
            with suppress(ProcessLookupError):
                driver.kill()
        os._exit(0)  # Closing would reschedule every task, once for each worker that leaves.


def run(load, tasks, workers, rate, seconds):
    argv = [
        sys.executable,
        "-m",
        __spec__.name,
        "--measure",
        json.dumps([load, tasks, workers, rate, seconds]),
    ]
    r = json.loads(subprocess.run(argv, check=True, stdout=subprocess.PIPE, timeout=900).stdout)
    print(f"{tasks:,} {load} tasks, {workers:,} workers", flush=True)
    note(f"{r['rate']:.0f} tasks/s kept the scheduler {r['busy']:.0%} busy; {machine_load()}")
    note(
        f"readings and handing over took {r['timers']:.2%}, and counting {r['hook']:.2%} "
        f"({r['hook_seconds'] * 1e6:.1f} of {r['task_seconds'] * 1e6:.0f} us a task)"
    )
    note(
        f"{r['read']} of {r['asked']} reads succeeded; a reading takes {r['survey'] * 1e3:.1f} ms and "
        f"{r['bytes'] // 1000} kB"
    )
    note(f"with a garbage collection that fell into it, the longest step took {r['with_gc'] * 1e3:.1f} ms")
    assert r["read"] > r["asked"] / 2, (
        "the scheduler is saturated, so few readings were paid for; lower --rate"
    )
    return r


def judge(verdicts, load, runs):
    each = runs.values()
    verdicts.at_most(f"{load}: longest block of the loop", 1e3 * max(r["block"] for r in each), 10, "ms")
    verdicts.at_most(f"{load}: cost in throughput", 100 * max(r["timers"] + r["hook"] for r in each), 3, "%")
    verdicts.linear(f"{load}: a reading's time", {part: r["survey"] for part, r in runs.items()}, TIME_SLACK)
    verdicts.linear(f"{load}: a reading's size", {part: r["bytes"] for part, r in runs.items()}, SIZE_SLACK)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load", choices=LOADS, action="append")
    parser.add_argument("--tasks", type=int, default=500_000)
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--rate", type=float, default=2000, help="the most tasks that end in a second")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--drive", type=json.loads, help=argparse.SUPPRESS)
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.drive or args.measure:
        logging.disable(logging.WARNING)
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        dask.config.set(
            {
                "distributed.scheduler.worker-ttl": None,
                "distributed.admin.large-graph-warning-threshold": "1TB",
            }
        )
        return asyncio.run(drive(*args.drive) if args.drive else measure(*args.measure))
    verdicts = Verdicts()
    for load in args.load or LOADS:
        runs = {
            part: run(load, int(args.tasks * part), int(args.workers * part), args.rate * part, args.seconds)
            for part in (*SMALLER_LOADS, 1)
        }
        judge(verdicts, load, runs)
    return verdicts.close()


if __name__ == "__main__":
    sys.exit(main())
