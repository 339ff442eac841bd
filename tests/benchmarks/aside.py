"""How long a scheduler's loop is held while the probe sets its workers aside, and puts them back.

`python -m tests.benchmarks.aside`. The scheduler is real, and its workers are simulated.
"""

import argparse
import asyncio
import logging
import os
import resource
import time

import dask
from distributed import Scheduler, Worker
from distributed.versions import get_versions

from dask_hpa.inpod.probe import main as probe
from dask_hpa.model.advice import Advice, Leaver
from dask_hpa.scrape import Scraper, Target, open_session
from tests.benchmarks.meters import machine_load, note
from tests.benchmarks.probe import Meter, SimulatedWorker

KEY = "the-schedulers-pod"


async def shrink(port, workers, empty):
    """As the adapter would, and on a loop of its own."""
    leavers = tuple(Leaver(w.name, "group", w.name, (w.name,), ()) for w in workers if empty)
    async with open_session() as session:
        scraper = Scraper(session, Target("127.0.0.1", port))
        while True:
            reading = await scraper.read()
            if list(reading.shrinks.pods.values()) == ["empty"] * len(leavers):
                return
            advice = Advice(reading.scheduler_id, reading.waits.turn, sender="a", aside=leavers, lease=600)
            await scraper.advise(advice, KEY)


async def longest_turn(meter, job):
    """In milliseconds of the loop's CPU time, without garbage collections."""
    job, longest = asyncio.ensure_future(asyncio.to_thread(asyncio.run, job)), 0
    while not job.done():
        began = meter.cpu()
        await asyncio.sleep(0)
        longest = max(longest, meter.cpu() - began)
    await job
    return 1000 * longest


async def main(count):
    meter = Meter()
    print(f"{count:,} idle workers, all set aside at once", flush=True)
    async with Scheduler(host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0") as scheduler:
        probe.dask_setup(scheduler)
        async with Worker(scheduler.address, host="127.0.0.1", dashboard_address="127.0.0.1:0") as real:
            metrics, versions = await real.get_metrics(), get_versions()
        workers = [SimulatedWorker(number, metrics, {}) for number in range(count)]
        for worker in workers:
            await worker.join(scheduler.address, versions)
        for what, empty in (("setting them aside", True), ("putting them back", False)):
            block = await longest_turn(meter, shrink(scheduler.http_server.port, workers, empty))
            assert len(scheduler.running) == (0 if empty else count)
            note(f"{what} held the loop for at most {block:.0f} ms")
        began = time.thread_time()
        for _ in range(1000):
            scheduler.plugins["dask-hpa"].reporter.fingerprint()
        note(f"a long poll's look takes {(time.thread_time() - began) * 1000:.0f} us; {machine_load()}")
        os._exit(0)  # Closing would wait for workers that are not real.


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=1000)
    logging.disable(logging.WARNING)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    dask.config.set({"distributed.scheduler.worker-ttl": None})
    os.environ.update(DASK_HPA_POD_UID=KEY, DASK_HPA_WEIGH="false")  # Weighing would dial the workers.
    asyncio.run(main(parser.parse_args().workers))
