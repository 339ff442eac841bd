"""Builds the demo's Dask cluster in a sandbox, runs the job, and watches the groups grow and shrink."""

import contextlib
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from distributed import Client

from dask_hpa.model.status import Activity, Change, PodVerdict, Status
from dask_hpa.reasons import Cause
from dask_hpa.sandbox.adapter import Adapter
from dask_hpa.sandbox.cluster import Sandbox
from dask_hpa.sandbox.demo import job
from dask_hpa.sandbox.demo.account import Account, Removal
from dask_hpa.sandbox.journal import Journal
from dask_hpa.sandbox.node.pod import Pod
from dask_hpa.sandbox.rest import ApiError
from dask_hpa.sandbox.waiting import wait_for
from dask_hpa.text import size

NAMESPACE = "default"
HPA_PERIOD = 2
AT_REST = {"cpu": 1, "gpu": 0}
TIME_LIMIT = 240  # For the job and the shrink, which need about a third of it.


@dataclass(frozen=True)
class Frame:
    """One look at the cluster."""

    seconds: float
    stage: str
    progress: dict[str, tuple[int, int]]  # Tasks done and in all, by kind.
    decisions: list[Status]
    hpas: str  # As kubectl prints them.
    pods: str
    doing: dict[str, str]  # By pod.


class Demo:
    def __init__(self, sandbox: Sandbox, adapter: Adapter) -> None:
        self._sandbox, self._adapter = sandbox, adapter
        self._journal = Journal(sandbox.folder)
        self._decisions: dict[str, Status] = {}
        self._last_seen: dict[str, PodVerdict] = {}
        self._shrinks: dict[str, set[Change]] = {group: set() for group in AT_REST}
        self.address = self.page = ""

    def deploy(self) -> None:
        # Free ports, since the user's own scheduler may be listening on Dask's usual ones.
        port, http = self._sandbox.addresses.free_ports(2)
        plain = Template(Path(__file__).with_name("cluster.yaml").read_text("utf-8"))
        self._sandbox.kubectl("create", "--filename=-", stdin=plain.substitute(port=port, http=http))
        for group in ("cpu --min 1 --max 4 --price 0.40", "gpu --min 0 --max 2 --price 2.50"):
            self._sandbox.run(sys.executable, "-m", "dask_hpa", "attach", *group.split(), "--apply")
        self._sandbox.kubectl("scale", "deployment/scheduler", "--replicas=1")
        self.address = f"tcp://{self._sandbox.service_address(NAMESPACE, 'scheduler')}"
        self.page = f"http://{self._sandbox.service_address(NAMESPACE, 'scheduler', http)}/dask-hpa"
        wait_for(self._is_ready, "a worker, and its HPA's first number")

    def _is_ready(self) -> bool:
        self._read_report()
        cpu = self._decisions.get("cpu")
        return bool(cpu and cpu.counts.joined and not cpu.has(Cause.HPA_INACTIVE))

    def _read_report(self) -> None:
        with contextlib.suppress(ApiError):
            self._decisions = {item.name: item for item in self._adapter.report(NAMESPACE).items}

    def run(self, show: Callable[[Frame], None]) -> Account:
        with Client(self.address, timeout=30, set_as_default=False) as client:
            began = time.monotonic()
            stages = job.submit(client, self._journal)
            (total,) = stages["result"]

            def watch(stage: str, over: Callable[[], bool]) -> bool:
                while time.monotonic() - began < TIME_LIMIT:
                    ended = over()
                    show(self._look(time.monotonic() - began, stage, stages))
                    if ended:
                        return True
                    time.sleep(0.7)
                return False

            unfinished = ""
            if not watch("the job runs", total.done):
                unfinished = "the job was done"
            elif not watch("the job is done", self._at_rest):
                unfinished = "the groups had shrunk"
            seconds = time.monotonic() - began
            # Read only now, so that every result had to survive the shrink.
            futures = [future for stage in stages.values() for future in stage]
            results = _read(futures)
        return Account(
            result=results.get(total.key),
            expected=job.count_primes(0, job.LIMIT),
            tasks=len(futures),
            reruns=self._journal.reruns(),
            lost=[future.key for future in futures if future.key not in results],
            started=dict(Counter(map(_group, self._workers()))),
            removals=list(self._removals()),
            seconds=seconds,
            unfinished=unfinished,
        )

    def _workers(self) -> list[Pod]:
        return [pod for pod in self._sandbox.node.pods(NAMESPACE) if _group(pod) in AT_REST]

    def _at_rest(self) -> bool:
        left = Counter(_group(pod) for pod in self._workers() if pod.ended_at is None)
        seen = {name: decision.counts.requested for name, decision in self._decisions.items()}
        return left == Counter(AT_REST) and seen == AT_REST

    def _look(self, seconds: float, stage: str, stages: dict[str, list[Any]]) -> Frame:
        self._sandbox.check()
        for replica in self._adapter.replicas:
            replica.process.check()
        self._read_report()
        verdicts = {pod.name: pod for decision in self._decisions.values() for pod in decision.pods}
        self._last_seen |= {name: v for name, v in verdicts.items() if v.activity != Activity.DRAINING}
        for decision in self._decisions.values():
            self._shrinks[decision.name] |= {c for c in decision.changes if c.new < c.old}
        return Frame(
            seconds=seconds,
            stage=stage,
            progress={kind: (sum(f.done() for f in all_), len(all_)) for kind, all_ in stages.items()},
            decisions=sorted(self._decisions.values(), key=lambda decision: decision.name),
            hpas=self._sandbox.kubectl("get", "hpa"),
            pods=self._sandbox.kubectl("get", "pods"),
            doing={name: _doing(verdict) for name, verdict in verdicts.items()},
        )

    def _removals(self) -> Iterator[Removal]:
        """A group's shrinks, in order, account for its deleted pods, in order."""
        causes = {
            group: iter([c for c in sorted(shrinks, key=lambda c: c.at) for _ in range(c.old - c.new)])
            for group, shrinks in self._shrinks.items()
        }
        deleted = (pod for pod in self._workers() if pod.deleted_at)
        for pod in sorted(deleted, key=lambda pod: pod.deleted_at or 0):
            verdict, shrink = self._last_seen.get(pod.name), next(causes[_group(pod)], None)
            why = f"{_group(pod)} lost a pod, and the adapter gave no reason"
            if shrink:
                why = f"{_group(pod)} went from {shrink.old} to {shrink.new}: {shrink.why}"
            yield Removal(pod.name, _doing(verdict) if verdict else "not seen by the adapter", why)


def _group(pod: Pod) -> str:
    return str(pod.manifest["metadata"].get("labels", {}).get("app"))


def _doing(verdict: PodVerdict) -> str:
    return f"{verdict.activity} ({size(verdict.bytes)})" if verdict.bytes else verdict.activity


def _read(futures: list[Any]) -> dict[str, int]:
    results = {}
    deadline = time.monotonic() + 15
    for future in futures:
        if future.status == "finished":
            with contextlib.suppress(TimeoutError):
                results[future.key] = future.result(timeout=max(deadline - time.monotonic(), 0.01))
    return results
