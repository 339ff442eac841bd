"""Does churn leave anything behind? `python -m tests.benchmarks.soak`. Exits 1 if so.

The load keeps its size, while its pods, schedulers, groups and namespaces are replaced under new names.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import sys
import time
from collections import Counter

from tests.benchmarks import meters
from tests.benchmarks.scale import GROUPS_PER_NAMESPACE, SHRINKING, running

SIZE = 5
BROKEN = 10  # Schedulers at any time.
FAULTS = ("hang", "hang", "hang", "stall", "endless")
ALLOWED = {"memory": 2, "tasks": 5, "sockets": 5}  # Percent, from the second quarter to the last.


class Churn:
    def __init__(self, load):
        self._fleet, self._groups = load.fleet, load.groups
        self._broken, self._serials = [], itertools.count()
        self.done = Counter()

    async def step(self):
        for _ in range(3):
            await self._fleet.replace_pod(random.choice(self._groups))
        await self._replace_group()
        await self._fleet.move_scheduler(random.choice(self._groups))
        await self._break_scheduler()
        self.done.update({"pods": 3 + SIZE, "groups": 1, "scheduler restarts": 1, "scheduler faults": 1})

    async def _replace_group(self):
        serial = next(self._serials)
        namespace = f"soak-{serial // GROUPS_PER_NAMESPACE}"
        if serial % GROUPS_PER_NAMESPACE == 0:
            self._fleet.sandbox.create_namespace(namespace)
        await self._fleet.remove(self._groups.pop(0))
        self._groups.append(await self._fleet.add(namespace, SIZE, shrinking=serial % SHRINKING == 0))

    async def _break_scheduler(self):
        group = random.choice([group for group in self._groups if not group.script.fault])
        group.script.fault = random.choice(FAULTS)
        self._broken.append(group)
        await self._fleet.update(group)
        if len(self._broken) > BROKEN:
            await self._mend()

    async def _mend(self):
        group = self._broken.pop(0)
        group.script.fault = ""
        if group in self._groups:
            await self._fleet.update(group)

    async def mend_all(self):
        while self._broken:
            await self._mend()


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--groups", type=int, default=200)
    args, verdicts, samples = parser.parse_args(), meters.Verdicts(), []
    async with running(args.groups, SIZE) as load:
        replica, churn, began = load.replica, Churn(load), time.monotonic()

        async def sample():
            (tasks,) = (await meters.scrape(replica))("asyncio_tasks")
            samples.append(
                {"memory": meters.memory(replica), "tasks": tasks, "sockets": meters.sockets(replica)}
            )
            if len(samples) % 12 == 1:
                now = "{memory:.1f} MiB, {tasks:.0f} tasks, {sockets} sockets".format(**samples[-1])
                meters.note(f"minute {(time.monotonic() - began) / 60:2.0f}: {now}")

        statuses = Counter()
        async with meters.repeating((2, churn.step), (5, sample)):
            while (left := began + 60 * args.minutes - time.monotonic()) > 0:
                lasting = load.groups[args.groups // 2 :]
                reads = await meters.read_as_hpas(load.fleet.sandbox, replica, lasting, min(left, 60))
                statuses.update(status for _, status in reads)
        await churn.mend_all()

        async def exact():
            series = await meters.scrape(replica)
            known = series("requested_pods")
            fresh = [age for age in series("reading_age_seconds") if age < meters.HPA_PERIOD + 5]
            return len(known) == len(fresh) == args.groups and sum(series("joined_pods")) == sum(known)

        await meters.until(exact, "the adapter to show exactly the groups that are left, all fresh")
        tracebacks = replica.process.output().count("Traceback")
    meters.note(", ".join(f"{number:,} {what}" for what, number in churn.done.items()))
    meters.note(f"reads by status: {dict(statuses)}; {meters.machine_load()}")
    quarter = len(samples) // 4
    for name, allowed in ALLOWED.items():
        # Large replies in flight come and go, while a leak raises the floor.
        level = min if name == "memory" else statistics.median
        parts = samples[quarter : 2 * quarter], samples[-quarter:]
        early, late = (level(sample[name] for sample in part) for part in parts)
        verdicts.at_most(
            f"growth of {name}, from {early:.1f} to {late:.1f}", 100 * (late / early - 1), allowed, "%"
        )
    verdicts.at_most("tracebacks in the adapter's log", tracebacks, 0)
    return verdicts.close()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
