"""Simulate days of work, or check the simulator against a real race. Exits 1 on a miss."""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.benchmarks.simulation.check import check
from tests.benchmarks.simulation.scalers import SCALERS, simulate
from tests.benchmarks.simulation.traces import BadTrace, recorded
from tests.benchmarks.simulation.verdict import judge
from tests.benchmarks.simulation.workloads import days
from tests.benchmarks.work import Group, Workload

STARTUPS = (10, 90, 420)
TAIL = 1500


def cell(name, jobs, most, startup, scaler):
    outcome = simulate(SCALERS[scaler](), Workload([Group("workers", 0, most, startup)], jobs), TAIL)
    figures = {"job_s": round(outcome.job_s, 2), "pod_s": round(outcome.pod_s)}
    figures |= {"node_s": round(outcome.node_s), "spread": round(outcome.spread, 3)}
    counts = {"pods_started": outcome.pods_started, "reruns": outcome.reruns}
    return {"workload": name, "startup": startup, "scaler": scaler} | figures | counts


def run(workloads, scalers):
    with ProcessPoolExecutor() as pool:
        cells = [
            pool.submit(cell, *workload, startup, scaler)
            for workload in workloads
            for startup in STARTUPS
            for scaler in scalers
        ]
        return [each.result() for each in cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, metavar="FOLDER", help="add its .swf and WfFormat .json files")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every result to it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workload", action="append", help="only those whose names have this; default: all")
    parser.add_argument("--scaler", action="append", choices=SCALERS, help="default: all")
    parser.add_argument("--check", type=Path, metavar="RACE.JSON", help="compare with a real race instead")
    options = parser.parse_args()
    if options.check:
        return check(json.loads(options.check.read_text()))
    try:
        workloads = [*days(options.seed), *(recorded(options.traces, options.seed) if options.traces else ())]
    except (BadTrace, OSError) as error:
        parser.error(str(error))
    chosen = [each for each in workloads if any(part in each[0] for part in options.workload or [""])]
    if not chosen:
        parser.error(f"no workload has such a name; there are {', '.join(name for name, *_ in workloads)}")
    rows = run(chosen, list(dict.fromkeys(["operator", *(options.scaler or SCALERS)])))
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(rows, indent=1))
    return judge(rows, whole=bool(options.traces and not options.workload))


if __name__ == "__main__":
    misses = main()
    for miss in misses:
        print(f"MISS: {miss}")
    sys.exit(bool(misses))
