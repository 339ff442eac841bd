"""Draw job time against cost from the simulation's JSON: `make plot ARGS=FILE`."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

from tests.benchmarks.simulation.verdict import ratios

PICTURE = Path(__file__).parents[3] / "docs/time-and-cost.png"
OURS = {"cost": "--prefer cost", "default": "dask-hpa's default", "speed": "--prefer speed"}
PEERS = {"operator": "Dask operator", "window-300": "a fixed 300 s window"}


def draw(rows):
    figure = Figure(figsize=(8, 4), dpi=130, layout="constrained")
    axes = figure.subplots()
    for labels, colour, line in ((OURS, "#d94801", "-"), (PEERS, "#555555", "")):
        times, costs, _ = zip(*(ratios(rows, scaler) for scaler in labels), strict=True)
        axes.plot(costs, times, marker="o", linestyle=line, color=colour)
        for label, point in zip(labels.values(), zip(costs, times, strict=True), strict=True):
            axes.annotate(label, point, xytext=(7, 5), textcoords="offset points", color=colour)
    axes.set_xlim(0.5, 1.25 * max(costs))
    axes.margins(y=0.12)
    axes.set(xlabel="Pod-seconds, against the operator's", ylabel="Job time, against the operator's")
    axes.set_title("Simulated days of work. Lower and further left is better.", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PICTURE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="from `make simulate ARGS='--json FILE'`")
    draw(json.loads(parser.parse_args().results.read_bytes()))
