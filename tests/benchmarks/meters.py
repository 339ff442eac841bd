"""What the benchmarks read off a running adapter, and how they judge it."""

import asyncio
import contextlib
import http.client
import multiprocessing
import os
import random
import re
import ssl
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

from dask_hpa import names

MIB = 2**20
HPA_PERIOD = SCRAPE_PERIOD = 15
SMALLER_LOADS = (0.1, 0.3, 0.5)
TIME_SLACK, SIZE_SLACK = 0.3, 0.1  # Above a straight line. Times are noisier.
HPA_USER = "system:serviceaccount:kube-system:horizontal-pod-autoscaler"


class Verdicts:
    def __init__(self):
        self.misses = 0

    def at_most(self, what, figure, target, unit=""):
        met = figure <= target
        self.misses += not met
        shown, wanted = f"{figure:.3g} {unit}", f"{target:.3g} {unit}"
        print(f"  {'ok' if met else 'MISS':4} {what:52} {shown:>12}  at most {wanted}".rstrip(), flush=True)

    def linear(self, what, figures, slack):
        """`figures` are by load. The largest may pass the line that fits the others only by `slack`."""
        *smaller, largest = sorted(figures)
        slope, base = statistics.linear_regression(smaller, [figures[load] for load in smaller])
        expected = max(base + slope * largest, *(figures[load] for load in smaller))
        self.at_most(f"{what}, against the fitted line", figures[largest] / expected, 1 + slack, "times")

    def close(self):
        print(f"Targets missed: {self.misses}" if self.misses else "All targets met.")
        return bool(self.misses)


def note(text):
    print(f"       {text}", flush=True)


def machine_load():
    return f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"


def cpu_seconds(replica):
    return sum(psutil.Process(replica.process.pid).cpu_times()[:2])


def memory(replica, field="VmRSS"):
    """Resident MiB. `VmHWM` is the most since the process began."""
    status = Path(f"/proc/{replica.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) / 1024


def sockets(replica):
    found = 0
    for descriptor in Path(f"/proc/{replica.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found += os.readlink(descriptor).startswith("socket:")
    return found


async def scrape(replica):
    """As Prometheus would. Gives a function from a series' name to its values."""
    text = await asyncio.to_thread(replica.metrics)
    assert text, "/metrics did not answer"
    return lambda name: [float(v) for v in re.findall(rf"\ndask_hpa_{name}(?:{{.*}})? (\S+)", text)]


async def read_as_hpas(sandbox, replica, groups, seconds):
    """Read each group once a period, on average. Gives each read's seconds and status.

    The reads go straight to the adapter with the API server's certificate, from a process of their own.
    """
    root = f"/apis/{names.CUSTOM_API}/v1beta2/namespaces"
    urls = [f"{root}/{g.namespace}/deployments.apps/{g.name}/{names.METRIC}" for g in groups]
    job = (replica.host, replica.port, sandbox.control_plane.front_proxy_client, urls, seconds)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return await asyncio.wrap_future(pool.submit(_read, *job))


def _read(host, port, certificate, urls, seconds):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    tls.load_cert_chain(*certificate)
    connection = http.client.HTTPSConnection(host, port, context=tls, timeout=30)
    connection.connect()
    reads, due = [], time.monotonic()
    end = due + seconds
    while urls and (due := due + random.expovariate(len(urls) / HPA_PERIOD)) < end:
        began = due  # A read that a slow one has held up counts its wait.
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
            began = time.monotonic()
        connection.request("GET", random.choice(urls), headers={"X-Remote-User": HPA_USER})
        reply = connection.getresponse()
        reply.read()
        reads.append((time.monotonic() - began, reply.status))
    time.sleep(max(0, end - time.monotonic()))
    return reads


@contextlib.asynccontextmanager
async def repeating(*jobs):
    """Meanwhile run each `(seconds, job)` that often. The last round of each is finished, not cut off."""
    ended = asyncio.Event()

    async def repeat(period, job):
        due = time.monotonic()
        while not ended.is_set():
            await job()
            due += period
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), max(0.001, due - time.monotonic()))

    async with asyncio.TaskGroup() as tasks:
        for period, job in jobs:
            tasks.create_task(repeat(period, job))
        yield
        ended.set()


async def until(condition, what, timeout=180, every=0.5):
    deadline = time.monotonic() + timeout
    while not await condition():
        assert time.monotonic() < deadline, f"gave up after {timeout} s of waiting for {what}"
        await asyncio.sleep(every)
