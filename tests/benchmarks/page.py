"""What an open page costs a scheduler and the adapter: `python -m tests.benchmarks.page`. Exits 1 on a miss.

Costs are CPU time, so a busy machine does not blur them.
"""

import asyncio
import gc
import os
import sys
import time
from unittest.mock import patch

from distributed import Scheduler
from msgspec.structs import replace

from dask_hpa.model.advice import Advice
from dask_hpa.model.status import Step
from dask_hpa.report.picture import picture
from dask_hpa.scrape import Scraper, Target, open_session
from tests.benchmarks.meters import Verdicts, machine_load, note
from tests.scripts import PROBE
from tests.unit.pictures import PODS, USES, status

KEY = "the-scheduler-pods-uid"
FILES = ("dask-hpa", "dask-hpa/page.js", "static/js/bokeh.min.js", "static/js/bokeh-api.min.js")
SIZES = ((2, 10, 50), (1, 1000, 1000), (64, 100, 1000))  # Groups, and the pods and steps of each.


def worded(groups, pods, steps):
    now = time.time()
    history = tuple(Step(now - steps + n, n, n, n, USES, "240 tasks were waiting") for n in range(steps))
    verdicts = tuple(replace(PODS[n % len(PODS)], name=f"dask-cpu-7c9f6d8b54-{n:05}") for n in range(pods))
    statuses = [status(now, f"g{n}", pods=verdicts, history=history) for n in range(groups)]
    began = time.thread_time()
    page = picture(statuses, now)
    cost = 1000 * (time.thread_time() - began)
    note(f"groups {groups}, pods {pods}, steps {steps}: {len(page) / 1000:.0f} kB, worded in {cost:.1f} ms")
    return page


async def visit(port, pages):
    """As the adapter and a browser would."""
    async with open_session() as session:
        scraper = Scraper(session, Target("127.0.0.1", port))
        for page in pages * 10:
            reading = await scraper.read()
            await scraper.advise(Advice(reading.scheduler_id, reading.waits.turn, page=page), KEY)
            for path in (*FILES, "dask-hpa/v1/picture"):
                url, headers = f"http://127.0.0.1:{port}/{path}", {"Accept-Encoding": "gzip"}
                async with session.get(url, headers=headers, raise_for_status=True) as reply:
                    body = await reply.read()
            assert page.encode() in body


async def main():
    note(machine_load())
    os.environ["DASK_HPA_POD_UID"] = KEY
    pages, blocks, run = [worded(*size) for size in SIZES], [], asyncio.Handle._run

    def timed(handle):
        began = time.thread_time()
        run(handle)
        if handle._loop is scheduler.loop.asyncio_loop:
            blocks.append(time.thread_time() - began)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "preload": [str(PROBE)]}
    async with Scheduler(dashboard=True, **options) as scheduler:
        gc.freeze()  # A full collection of Dask's and Bokeh's objects is not the page's doing.
        with patch.object(asyncio.Handle, "_run", timed):
            await asyncio.to_thread(asyncio.run, visit(scheduler.http_server.port, pages))
    verdicts = Verdicts()
    verdicts.at_most("longest block on the scheduler's loop", 1000 * max(blocks), 10, "ms")
    return verdicts.close()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
