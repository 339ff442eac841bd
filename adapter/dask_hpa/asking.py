"""`dask_hpa.request` and `joblib_backend`: pods for a block of code, asked for through the scheduler."""

import asyncio
import contextlib
import operator
import sys
import time
import uuid
from collections.abc import Iterator
from typing import Any, Self

from dask_hpa import text
from dask_hpa.workload import values

POLL = 0.25
UNANSWERED = 45.0  # Longer than an adapter's restart.
BAR = 20
# joblib keeps two tasks for each thread in flight. That looks like too little work to be worth a pod.
TASKS_AHEAD, MOST_AHEAD = 100, 20_000


class RequestFailed(RuntimeError):
    """The pods can't come. The text says why, and what to do."""


class Request:
    """A context manager. Inside it, `workers` has the addresses of the workers that are kept."""

    def __init__(self, client: Any, pods: int, group: str, timeout: float | None, progress: bool) -> None:
        self.pods, self.group = pods, group
        self.workers: list[str] = []
        self.threads = 0  # That the scheduler's groups would have at their maximum.
        self._client, self._timeout, self._progress = client, timeout, progress
        self._asked_of, self._name, self._shown = group, uuid.uuid4().hex, ""

    def __repr__(self) -> str:
        return f"<Request for {self._what()}: {text.count(len(self.workers), 'worker')} kept>"

    def __enter__(self) -> Self:
        if self._client.asynchronous:
            raise TypeError("this client is asynchronous; write `async with dask_hpa.request(...)`")
        began = time.monotonic()
        try:
            # The loop is in this thread, so that Ctrl-C ends it and a notebook's cell gets the bar.
            while not self._granted(self._client.sync(self._ask), time.monotonic() - began):
                time.sleep(POLL)
        except BaseException:
            self.__exit__()
            raise
        finally:
            self._end_line()
        return self

    def __exit__(self, *failure: object) -> None:
        if self._client.status == "running":
            self._client.sync(self._release)
        self.workers = []

    async def __aenter__(self) -> Self:
        if not self._client.asynchronous:
            raise TypeError("this client is not asynchronous; write `with dask_hpa.request(...)`")
        began = time.monotonic()
        try:
            while not self._granted(await self._ask(), time.monotonic() - began):
                await asyncio.sleep(POLL)
        except BaseException:
            await self.__aexit__()
            raise
        finally:
            self._end_line()
        return self

    async def __aexit__(self, *failure: object) -> None:
        if self._client.status == "running":
            await self._release()
        self.workers = []

    async def _ask(self) -> Any:
        if self._client.status != "running":
            raise RequestFailed(
                f"can't get {self._what()}: the client is {self._client.status}; connect again"
            )
        return await self._client.scheduler.dask_hpa_request(
            client=self._client.id, name=self._name, pods=self.pods, group=self._asked_of
        )

    async def _release(self) -> None:
        with contextlib.suppress(OSError):  # A scheduler lets go of a client that it has lost.
            await self._client.scheduler.dask_hpa_release(client=self._client.id, name=self._name)

    def _granted(self, state: dict[str, Any] | None, waited: float) -> bool:
        if state is None:  # Dask's reply to a call that it does not know.
            raise RequestFailed(
                f"can't get {self._what()}: the scheduler has no dask-hpa probe, or an old one; run "
                "`dask-hpa attach --probe` with this release, and restart the scheduler"
            )
        self.group = state.get("group") or self.group
        if state["refusal"]:
            raise RequestFailed(f"can't get {self._what()}: {text.printable(state['refusal'], 1000)}")
        ready, note = min(state["ready"], self.pods), text.printable(state["note"])
        self._show(ready, "" if state["granted"] else note)
        if state["granted"]:
            self.workers, self.threads = list(state["workers"]), state.get("threads", 0)
            return True
        if state["unanswered"] > UNANSWERED:
            raise RequestFailed(
                f"can't get {self._what()}: no dask-hpa adapter has answered for {UNANSWERED:g} s; "
                "check with `dask-hpa doctor` that a group is attached to this scheduler, and that the "
                "adapter is up to date"
            )
        if self._timeout is not None and waited > self._timeout:
            why = f" because {note}" if note else ""
            raise RequestFailed(
                f"got {ready} of {self._what()} in {text.duration(self._timeout)}{why}; "
                "give a longer timeout, or see `dask-hpa explain`"
            )
        return False

    def _what(self) -> str:
        return text.count(self.pods, "pod") + (f" of {text.printable(self.group, 80)}" if self.group else "")

    def _show(self, ready: int, note: str) -> None:
        """Plain text and a carriage return work alike in a terminal, a notebook and a log."""
        bar = "#" * (BAR * ready // self.pods)
        line = f"[{bar:<{BAR}}] {ready} of {self._what()}" + (f": {note}" if note else "")
        if self._progress and line != self._shown:
            print(f"\r{line:<{len(self._shown)}}", end="", file=sys.stderr, flush=True)
            self._shown = line

    def _end_line(self) -> None:
        if self._shown:
            print(file=sys.stderr, flush=True)
        self._shown = ""


def request(
    client: Any,
    pods: int,
    group: str | None = None,
    *,
    timeout: float | str | None = None,
    progress: bool = True,
) -> Request:
    """Wait for `pods` pods, and keep those very pods until the `with` block ends or the client closes.

        with dask_hpa.request(client, pods=8, group="gpu") as kept:
            data = data.persist(workers=kept.workers)

    `group` is a group's name or its last words; by default it is the cheapest that can give the pods.
    `timeout` is in seconds, or like "10m". Entering the block raises RequestFailed if the pods can't come.
    """
    if not hasattr(client, "submit") or not hasattr(client, "scheduler"):
        raise TypeError(f"client is a {type(client).__name__}; give a distributed.Client")
    if isinstance(pods, bool) or not hasattr(pods, "__index__") or not 1 <= pods <= values.MAX_COUNT:
        raise ValueError(f"pods is {pods!r}; give a whole number from 1 to {values.MAX_COUNT:,}")
    if not isinstance(group, str | None):
        raise TypeError(
            f'group is {group!r}; give a name from `dask-hpa status`, or a short one such as "gpu"'
        )
    try:
        seconds = None if timeout is None else values.seconds(str(timeout).strip())
    except ValueError as error:
        raise ValueError(f"timeout is {timeout!r}; {error}") from None
    return Request(client, operator.index(pods), (group or "").strip(), seconds, progress)


@contextlib.contextmanager
def joblib_backend(
    client: Any, *, timeout: float | str | None = None, progress: bool = True, **submit_options: Any
) -> Iterator[None]:
    """Run joblib's work on the cluster, sized by what the groups could offer and not by what they have now.

        with dask_hpa.joblib_backend(client):
            GridSearchCV(model, grid, n_jobs=-1).fit(X, y)

    It waits for one pod as `request` does, and keeps it until the block ends. The tasks bring the others.
    Other keywords go to joblib's Dask backend, such as `scatter=[X]` or `resources={"GPU": 1}`.
    """
    import joblib  # type: ignore[import-untyped]
    from joblib._dask import DaskDistributedBackend  # type: ignore[import-untyped]

    class Scaling(DaskDistributedBackend):  # type: ignore[misc]
        def effective_n_jobs(self, n_jobs: int) -> int:
            present: int = sum(client.nthreads().values())
            return max(2, present, first.threads)  # With one, joblib would run the work in this process.

        def configure(self, n_jobs: int = 1, parallel: Any = None, **options: Any) -> int:
            threads: int = super().configure(n_jobs, parallel, **options)
            if parallel is not None and str(parallel.pre_dispatch).replace(" ", "") == "2*n_jobs":
                parallel.pre_dispatch = max(2 * threads, min(TASKS_AHEAD * threads, MOST_AHEAD))
            return threads

    with (
        request(client, 1, timeout=timeout, progress=progress) as first,
        joblib.parallel_config(Scaling(client=client, **submit_options)),
    ):
        yield
