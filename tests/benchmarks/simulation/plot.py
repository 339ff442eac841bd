"""Draw one simulated job. Given the simulation's JSON, draw job time against cost too."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from tests.benchmarks.simulation.scalers import SCALERS, simulate
from tests.benchmarks.simulation.verdict import ratios
from tests.benchmarks.work import Group, Job, Workload, flat, staged

DOCS = Path(__file__).parents[3] / "docs"
ONE_JOB = Workload(
    [Group("workers", 0, 32, 30)], [Job(staged(flat([25] * 44, "load"), flat([60], "combine")))]
)
OURS = {"cost": "--prefer cost", "default": "dask-hpa's default", "speed": "--prefer speed"}
PEERS = {"operator": "Dask operator", "window-300": "a fixed 300 s window"}


def follow_one_job():
    """For each second: the pods that are wanted, those that exist and those that run a task."""
    scaler, rows = SCALERS["default"](every=1), []
    tick = scaler.tick

    def watched(cluster, second):
        tick(cluster, second)
        pods = list(cluster.all_pods())
        rows.append(
            (cluster.now, scaler.decisions[0].status.wanted, len(pods), sum(bool(pod.work) for pod in pods))
        )

    scaler.tick = watched
    return simulate(scaler, ONE_JOB, tail=40, phase=3), rows


def draw_one_job():
    outcome, rows = follow_one_job()
    seconds, wanted, pods, busy = zip(*rows, strict=True)
    figure = Figure(figsize=(8, 3.2), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.fill_between(seconds, pods, step="post", color="#dddddd", label="Pods that exist")
    axes.fill_between(seconds, busy, step="post", color="#999999", label="Pods that run a task")
    axes.step(seconds, wanted, where="post", color="#d94801", label="Pods wanted")
    axes.set(xlabel="Seconds since the job was submitted", ylabel="Pods", xlim=(0, 180), ylim=0)
    axes.set_title(f"One job: {outcome.job_s:.0f} s, and {outcome.pod_s:,.0f} pod-seconds", loc="left")
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "one-job.png")


def draw(rows):
    figure = Figure(figsize=(8, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for known, colour, line in ((OURS, "#d94801", "-"), (PEERS, "#555555", "")):
        labels = {scaler: known[scaler] for scaler in known if any(row["scaler"] == scaler for row in rows)}
        times, costs, _ = zip(*(ratios(rows, scaler) for scaler in labels), strict=True)
        axes.plot(costs, times, marker="o", linestyle=line, color=colour)
        for label, point in zip(labels.values(), zip(costs, times, strict=True), strict=True):
            axes.annotate(label, point, xytext=(7, 5), textcoords="offset points", color=colour)
    axes.set_xlim(0.5, 1.25 * max(costs))
    axes.margins(y=0.12)
    axes.set(xlabel="Pod-seconds, against the operator's", ylabel="Job time, against the operator's")
    axes.set_title("Simulated work. Lower and further left is better.", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "time-and-cost.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", help="from `make simulate ARGS='--json FILE'`")
    results = parser.parse_args().results
    draw_one_job()
    if results:
        draw(json.loads(results.read_bytes()))
