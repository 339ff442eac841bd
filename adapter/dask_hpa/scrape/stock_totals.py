"""A stock scheduler's totals, from /metrics or, without prometheus_client, from counts.json."""

import re

import msgspec

from dask_hpa.model.bounds import MAX_AMOUNT, MAX_COUNT, Count
from dask_hpa.scrape.errors import malformed
from dask_hpa.scrape.limits import MAX_PREFIXES, decode, pieces

METRICS = "/metrics"
COUNTS = "/json/counts.json"

# The namespace before "_scheduler_" is a Dask setting.
_SAMPLE = re.compile(
    rb"\n\w{1,64}?_scheduler_(tasks|workers|prefix_state_totals_total|tasks_compute_seconds_total)"
    rb'\{(?:state="([\w-]{1,32})",?)?(?:task_prefix_name="([^\n]{0,1000})")?\} (\S{1,32})'
)
_STARTED = re.compile(rb"\nprocess_start_time_seconds (\S{1,32})")
# The field of `Prefix` that counts each of Dask's states.
_FIELDS = {
    b"": "seconds",
    b"queued": "queued",
    b"processing": "assigned",
    b"memory": "finished",
    b"erred": "erred",
}


class Prefix(msgspec.Struct, gc=False):
    """Counters that only grow, for the tasks of one name."""

    queued: float = 0.0
    assigned: float = 0.0
    finished: float = 0.0
    erred: float = 0.0
    seconds: float = 0.0


class Totals(msgspec.Struct):
    queued: int
    processing: int
    no_worker: int
    workers: int
    # The rest is known only from /metrics.
    not_running: int | None = None
    prefixes: dict[bytes, Prefix] | None = None
    process: bytes = b""  # Differs after a restart.


async def parse_metrics(body: bytes) -> Totals | None:
    """None if the page has no samples, as when the scheduler lacks prometheus_client."""
    gauges: dict[bytes, dict[bytes, int]] = {b"tasks": {}, b"workers": {}}
    prefixes: dict[bytes, Prefix] = {}
    process = b""
    async for piece in pieces(b"\n" + body, b"\n"):
        if not process and (started := _STARTED.search(piece)):
            process = started[1]
        for metric, state, name, raw in _SAMPLE.findall(piece):
            try:
                value = float(raw)
            except ValueError:
                raise malformed(METRICS, "a sample is no number") from None
            # Dask finds this one by subtraction, and it can be negative.
            low = -MAX_COUNT if state == b"partially_saturated" else 0
            if not low <= value <= (MAX_COUNT if metric in gauges else MAX_AMOUNT):
                raise malformed(METRICS, "a sample is out of range")
            if metric in gauges:
                if len(gauges[metric]) < 32:
                    gauges[metric][state] = int(value)
            elif state in _FIELDS and (name in prefixes or len(prefixes) < MAX_PREFIXES):
                setattr(prefixes.get(name) or prefixes.setdefault(name, Prefix()), _FIELDS[state], value)
    tasks, workers = gauges[b"tasks"], gauges[b"workers"]
    if not tasks and not workers:
        return None
    if not (workers and {b"queued", b"processing", b"no-worker"} <= tasks.keys() and body.endswith(b"\n")):
        raise malformed(METRICS, "samples are missing")
    return Totals(
        queued=tasks[b"queued"],
        processing=tasks[b"processing"],
        no_worker=tasks[b"no-worker"],
        workers=sum(workers.values()),
        not_running=sum(workers.get(state, 0) for state in (b"paused", b"retiring", b"paused_or_retiring")),
        prefixes=prefixes,
        process=process,
    )


class Counts(msgspec.Struct):
    tasks: Count
    waiting: Count
    processing: Count
    unrunnable: Count
    memory: Count
    erred: Count
    released: Count
    workers: Count
    cores: Count
    desired_workers: Count

    def totals(self) -> Totals:
        """The queue is not given: it is what the other states leave."""
        others = self.waiting + self.processing + self.unrunnable + self.memory + self.erred + self.released
        queued = self.tasks - others
        if self.processing >= self.cores and self.desired_workers > 2 * self.workers:
            # `memory` counts every copy, which can hide the queue. Dask wants no more workers than tasks.
            queued = max(queued, self.desired_workers - self.processing - self.unrunnable)
        return Totals(max(0, queued), self.processing, self.unrunnable, self.workers)


_COUNTS = msgspec.json.Decoder(Counts)


def parse_counts(body: bytes) -> Counts:
    return decode(COUNTS, _COUNTS, body)
