"""What one replica costs under many groups: `python -m tests.benchmarks.scale`. Exits 1 on a miss."""

import argparse
import asyncio
import contextlib
import functools
import random
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import msgspec

from dask_hpa.server.write.announcer import SPACING
from tests.benchmarks import meters
from tests.benchmarks.fleet import each, open_fleet
from tests.benchmarks.meters import note
from tests.e2e.support.cluster import Adapter, BareSandbox

RELEASE = "0f349aa"
GROUPS_PER_NAMESPACE = 20
POD_LIFETIME = 3600
SHRINKING = 10  # One group in this many.
# Left alone, a smaller load is read more often, which would flatter the larger one.
AT_SLOWEST_PACE = [
    *(sys.executable, "-c"),
    "from dask_hpa import cli; from dask_hpa.server.collect import pace; "
    "pace.INTERVAL = pace.LONGEST_INTERVAL; cli.main()",
]


@dataclass
class Figures:
    cores: float
    memory: float
    age: float
    p99: float
    failed: int


class Load:
    """Groups in a bare sandbox, and one replica that is started once they are all there."""

    def __init__(self, fleet, adapter):
        self.fleet, self.adapter, self.groups = fleet, adapter, []

    async def build(self, groups, size, asleep):
        print(f"{groups + asleep:,} groups and schedulers, {groups * size:,} pods", flush=True)
        for first in range(0, groups + asleep, GROUPS_PER_NAMESPACE):
            self.fleet.sandbox.create_namespace(f"team-{first // GROUPS_PER_NAMESPACE}")
        self.groups = await each(
            self.fleet.add(f"team-{n // GROUPS_PER_NAMESPACE}", pods, shrinking=n % SHRINKING == 0)
            for n, pods in enumerate([size] * groups + [0] * asleep)
        )
        for group in self.groups[:1]:
            pod = self.fleet.sandbox.get("pod", next(iter(group.script.pods)), group.namespace)
            note(f"a pod is {len(msgspec.json.encode(pod)) / 1000:.1f} kB of JSON")

    async def start(self, command):
        began = time.monotonic()
        self.replica = await asyncio.to_thread(self.adapter.start, command=command)
        self.ready = time.monotonic() - began

        async def all_served():
            return len((await meters.scrape(self.replica))("served_pods")) == len(self.groups)

        await meters.until(all_served, "a value for every group", every=3)
        note(
            f"Ready and served through the API server after {self.ready:.1f} s, every value after "
            f"{time.monotonic() - began:.1f} s and {meters.cpu_seconds(self.replica):.1f} s of CPU; "
            f"{meters.machine_load()}"
        )
        first_events = SPACING * sum(bool(group.script.pods) for group in self.groups)
        await asyncio.sleep(meters.HPA_PERIOD + first_events)  # A new leader has news of every group.

    async def measure(self, seconds):
        replica, groups, ages = self.replica, self.groups, [0.0]
        pods = sum(len(group.script.pods) for group in groups)

        async def prometheus():
            series = await meters.scrape(replica)
            ages.extend(series("reading_age_seconds"))
            assert sum(series("joined_pods")) >= 0.95 * pods, "the adapter does not see the whole load"

        jobs = [(meters.SCRAPE_PERIOD, prometheus)]
        if awake := [group for group in groups if group.script.pods]:
            jobs.append((POD_LIFETIME / pods, lambda: self.fleet.replace_pod(random.choice(awake))))
        readings = -sum((await meters.scrape(replica))("scrape_duration_seconds_count"))
        await self.fleet.longest_gap()
        began, cpu = time.monotonic(), meters.cpu_seconds(replica)
        async with meters.repeating(*jobs):
            reads = await meters.read_as_hpas(self.fleet.sandbox, replica, groups, seconds)
        cpu, seconds = meters.cpu_seconds(replica) - cpu, time.monotonic() - began
        ages.append(await self.fleet.longest_gap())
        readings += sum((await meters.scrape(replica))("scrape_duration_seconds_count"))
        times = sorted(1000 * took for took, _ in reads) or [0.0]
        figures = Figures(
            cores=cpu / seconds,
            memory=meters.memory(replica, "VmHWM"),
            age=max(ages),
            p99=times[int(0.99 * len(times))],
            failed=sum(status != 200 for _, status in reads),
        )
        note(
            f"{figures.cores:.3f} core, {figures.memory:.1f} MiB, {readings / seconds:.0f} readings/s, "
            f"oldest value {figures.age:.1f} s; {meters.machine_load()}"
        )
        if reads:
            note(
                f"{len(reads):,} reads: median {statistics.median(times):.1f} ms, p99 {figures.p99:.1f} ms, "
                f"longest {times[-1]:.0f} ms"
            )
        return figures

    async def set_changing(self, changing):
        for group in self.groups:
            group.script.changing = changing
        await self.fleet.update(*self.groups)
        if changing:
            note("with every group's demand changing at every reading:")
            await asyncio.sleep(5)

    async def wake(self, count):
        """The seconds from a task to a size above zero in the Deployment, for some of the sleeping groups."""
        waits = []
        for group in random.sample([group for group in self.groups if not group.script.pods], count):
            group.script.backlog, began = 100, time.monotonic()
            await self.fleet.update(group)
            await meters.until(functools.partial(self.fleet.size_of, group), "a group to wake", every=0.02)
            waits.append(time.monotonic() - began)
        note(f"{count} wakes: median {statistics.median(waits):.2f} s; {meters.machine_load()}")
        return waits

    async def multiply_tasks(self, factor):
        note(f"with {factor} times the tasks:")
        for group in self.groups:
            group.script.backlog *= factor
        await self.fleet.update(*self.groups)


@contextlib.asynccontextmanager
async def running(groups, size, command=(), asleep=0):
    with BareSandbox() as sandbox:
        adapter = Adapter(sandbox)
        adapter.install()
        async with open_fleet(sandbox) as fleet:
            load = Load(fleet, adapter)
            await load.build(groups, size, asleep)
            await load.start(command)
            yield load


async def measured(groups, size, seconds, command=()):
    async with running(groups, size, command) as load:
        return await load.measure(seconds)


async def beside_the_release(groups, size, seconds):
    """Ours and the release's figures in one cluster, with a steady load and with one that keeps changing."""
    async with running(groups, size) as load:
        ours, ready = [await load.measure(seconds)], load.ready
        await load.set_changing(True)
        ours.append(await load.measure(seconds / 2))
        await load.set_changing(False)
        await asyncio.to_thread(load.adapter.stop, load.replica)
        print(f"The same, with commit {RELEASE}", flush=True)
        await load.start(released(load.fleet.sandbox.folder))
        theirs = [await load.measure(seconds)]
        await load.set_changing(True)
        theirs.append(await load.measure(seconds / 2))
    return ours, theirs, ready


def released(folder):
    """The command that runs the release."""
    root = Path(__file__).parents[2]
    archive = subprocess.run(
        ["git", "archive", RELEASE, "adapter"], cwd=root, capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return ["env", f"PYTHONPATH={folder}/adapter", sys.executable, "-m", "dask_hpa"]


def judge(verdicts, row, ours, theirs, share, memory):
    verdicts.at_most(f"{row}: CPU", ours[0].cores / theirs[0].cores, share, f"of {RELEASE}'s")
    verdicts.at_most(f"{row}: CPU, all changing", ours[1].cores / theirs[1].cores, 1, f"of {RELEASE}'s")
    verdicts.at_most(f"{row}: oldest value", ours[0].age, meters.HPA_PERIOD + 5, "s")
    verdicts.at_most(f"{row}: oldest value, all changing", ours[1].age, 5, "s")
    verdicts.at_most(f"{row}: peak memory", ours[1].memory, memory, "MiB")
    verdicts.at_most(f"{row}: failed reads", ours[0].failed + ours[1].failed, 0)


async def many_pods(verdicts, seconds, part):
    groups = round(100 * part)
    ours, theirs, _ = await beside_the_release(groups, 70, seconds)
    judge(verdicts, f"{groups} groups, {groups * 70:,} pods", ours, theirs, 1 / 2, 150)


async def many_groups(verdicts, seconds, part):
    groups = round(1000 * part)
    ours, theirs, ready = await beside_the_release(groups, 10, seconds)
    judge(verdicts, row := f"{groups:,} groups, {groups * 10:,} pods", ours, theirs, 1 / 3, 300)
    verdicts.at_most(f"{row}: Ready", ready, 15, "s")
    verdicts.at_most(f"{row}: p99 of reads", ours[0].p99, 10, "ms")


async def mostly_asleep(verdicts, seconds, part):
    groups = round(500 * part)
    async with running(groups, 10, asleep=9 * groups) as load:
        figures = await load.measure(seconds)
        waits = await load.wake(20)
    row = f"{10 * groups:,} groups, nine in ten asleep"
    verdicts.at_most(f"{row}: CPU", figures.cores, 1, "core")
    verdicts.at_most(f"{row}: peak memory", figures.memory, 400, "MiB")
    verdicts.at_most(f"{row}: slowest wake", max(waits), 2, "s")
    verdicts.at_most(f"{row}: failed reads", figures.failed, 0)


async def growth(verdicts, seconds, _part):
    """No cost may grow faster than the load."""
    parts, seconds = (*meters.SMALLER_LOADS, 1), seconds / 4
    loads = {
        "workers": {n: await measured(100, round(70 * n), seconds, AT_SLOWEST_PACE) for n in parts},
        "groups": {n: await measured(round(1000 * n), 10, seconds, AT_SLOWEST_PACE) for n in parts},
    }
    async with running(100, 70) as load:
        by_tasks = loads["tasks"] = {1: await load.measure(seconds)}
        for factor in (2, 2, 3):
            await load.multiply_tasks(factor)
            by_tasks[max(by_tasks) * factor] = await load.measure(seconds)
    for what, runs in loads.items():
        verdicts.linear(f"more {what}: CPU", {n: each.cores for n, each in runs.items()}, meters.TIME_SLACK)
        verdicts.linear(
            f"more {what}: memory", {n: each.memory for n, each in runs.items()}, meters.SIZE_SLACK
        )


ROWS = {"pods": many_pods, "groups": many_groups, "asleep": mostly_asleep, "growth": growth}


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--row", choices=ROWS, action="append")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--part", type=float, default=1, help="of each row's groups, for a small machine")
    parser.add_argument("--load", type=int, nargs=2, metavar=("GROUPS", "SIZE"), help="only measure this one")
    args, verdicts = parser.parse_args(), meters.Verdicts()
    if args.load:
        return bool((await measured(*args.load, args.seconds)).failed)
    for row in args.row or ROWS:
        await ROWS[row](verdicts, args.seconds, args.part)
    return verdicts.close()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
