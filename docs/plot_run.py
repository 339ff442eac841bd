"""Run a job on the sandbox, then redraw run.png and put what `explain` said in the README."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from distributed import Client
from matplotlib.figure import Figure

from dask_hpa import names
from dask_hpa.sandbox import manifests
from dask_hpa.sandbox.adapter import Adapter
from dask_hpa.sandbox.cluster import Sandbox
from dask_hpa.sandbox.journal import Journal
from dask_hpa.sandbox.waiting import wait_for

DOCS = Path(__file__).resolve().parent
NAMESPACE, GROUP = "analytics", "workers"
HPA_PERIOD, WINDOW, MAXIMUM, THREADS = 15, 30, 6, 2
BURST, BURST_SECONDS, LONG_SECONDS = 24, 12, 110
LONGEST_RUN = 600


@dataclass(frozen=True)
class Sample:
    at: float
    tasks: int
    wanted: int
    running: int  # Pods whose worker has joined.


def explain(sandbox):
    command = [sys.executable, "-m", "dask_hpa", "explain", GROUP, "-n", NAMESPACE]
    return subprocess.Popen(command, env=sandbox.environment(), stdout=subprocess.PIPE, text=True)


def run(sandbox, journal):
    """The samples, and `explain` from when only the long task was left."""
    adapter = Adapter(sandbox)
    adapter.install()
    replica = adapter.start()
    sandbox.create_namespace(NAMESPACE)
    sandbox.apply(manifests.scheduler(), NAMESPACE)
    group = manifests.workers(replicas=0, threads=THREADS, annotations={names.SCALE_TO_ZERO: "true"})
    sandbox.apply([*group, *manifests.hpa(maximum=MAXIMUM, window=WINDOW)], NAMESPACE)
    wait_for(lambda: (found := adapter.decision(NAMESPACE, GROUP)) and found.wanted == 0, "a first reading")

    samples, futures, asking = [], None, None
    with Client(sandbox.service_address(NAMESPACE, manifests.SCHEDULER)) as client:
        began = time.monotonic()
        while (at := time.monotonic() - began) < LONGEST_RUN:
            if futures is None and at > 8:
                futures = [journal.submit(client, "long", seconds=LONG_SECONDS, priority=1)]
                futures += [journal.submit(client, f"short-{n}", seconds=BURST_SECONDS) for n in range(BURST)]
            if futures:
                for future in (finished := [future for future in futures if future.done()]):
                    future.result()
                    future.release()
                futures = [future for future in futures if future not in finished]
            decision = adapter.decision(NAMESPACE, GROUP)
            if decision and decision.wanted is not None:
                tasks = sum(share.running + share.unstarted for share in decision.shares)
                samples.append(Sample(at, tasks, decision.wanted, decision.counts.joined))
                if asking is None and decision.window_ends and tasks == decision.served == 1:
                    asking = explain(sandbox)
                if futures == [] and not any(sample.running for sample in samples[-20:]):
                    break
            time.sleep(0.5)
    adapter.stop(replica)
    if futures != [] or samples[-1].running or asking is None:
        sys.exit("The run did not end as planned, so nothing was redrawn.")
    return samples, asking.communicate()[0]


def draw(samples, reruns):
    figure = Figure(figsize=(9, 4.6), dpi=130, layout="constrained")
    demand, pods = figure.subplots(2, sharex=True, height_ratios=(2, 3))
    times = [sample.at for sample in samples]
    demand.fill_between(times, [sample.tasks for sample in samples], step="post", color="#8c8c8c", lw=0)
    demand.set_ylabel("Demand (tasks)")
    demand.set_title(
        f"{BURST} tasks of {BURST_SECONDS} s and one of {LONG_SECONDS} s, from zero pods and back. "
        f"Tasks run twice: {len(reruns)}",
        loc="left",
    )
    running, wanted = [sample.running for sample in samples], [sample.wanted for sample in samples]
    pods.fill_between(times, running, step="post", color="#9ecae1", lw=0, label="Running")
    pods.step(times, wanted, where="post", color="#d94801", label="Wanted")
    pods.axhline(MAXIMUM, color="#555555", lw=0.8, ls="--", label="Maximum")
    pods.set_ylabel(f"Pods of {THREADS} threads")
    pods.set_xlabel(f"Seconds. The HPA looks every {HPA_PERIOD} s; its scale-down window is {WINDOW} s.")
    pods.legend(frameon=False, loc="upper right")
    for axes in (demand, pods):
        axes.set(xlim=(0, times[-1]), ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.yaxis.get_major_locator().set_params(integer=True)
    figure.savefig(DOCS / "run.png")


def main():
    with tempfile.TemporaryDirectory() as folder, Sandbox(hpa_period=HPA_PERIOD) as sandbox:
        journal = Journal(Path(folder))
        samples, explained = run(sandbox, journal)
        reruns = journal.reruns()
    if not explained:
        sys.exit("`dask-hpa explain` failed, so nothing was redrawn.")
    draw(samples, reruns)
    readme = DOCS.parent / "README.md"
    before, fence, rest = readme.read_text().partition(
        f"```console\n$ dask-hpa explain {GROUP} -n {NAMESPACE}\n"
    )
    readme.write_text(before + fence + explained + rest[rest.index("```") :])
    print(f"Wrote {DOCS / 'run.png'} and {readme}")


if __name__ == "__main__":
    main()
