"""dask-hpa against the real Dask operator and a plain HPA, in one run. Exits 1 on a miss."""

import argparse
import json
import logging
import os
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dask_hpa.sandbox.adapter import Adapter
from dask_hpa.sandbox.cluster import Sandbox
from tests.benchmarks.race.best_case import best_job_seconds
from tests.benchmarks.race.contenders import serve_dask_target
from tests.benchmarks.race.heat import run_heat
from tests.benchmarks.race.scenarios import SCENARIOS
from tests.platforms.dask_operator import start_operator

JUDGED_WINDOW = 30
MOST_JOB_TIME, MOST_POD_SECONDS, LONGEST_WAKE = 0.85, 1.0, 3.0
JUDGED = [("operator", 0), ("dask-hpa", JUDGED_WINDOW)]
SHOWN = [("dask-hpa", 300), ("plain-hpa", 30), ("dask-hpa", 60)]


def race(heats, lanes, hpa_period):
    with Sandbox(hpa_period=hpa_period) as sandbox:
        adapter = Adapter(sandbox)
        adapter.install({"apis": {"external": False}})
        adapter.start()
        serve_dask_target(sandbox, *sandbox.control_plane.serving_files)
        start_operator(sandbox)
        free = threading.Semaphore(lanes)

        def heat(*arguments):
            try:
                result = run_heat(sandbox, free, *arguments) | {"load": round(os.getloadavg()[1], 1)}
            except Exception:
                logging.exception("heat %s broke", arguments)  # Now, not when all the others have ended.
                raise
            print(json.dumps(result), flush=True)
            return result

        heats.sort(key=lambda heat: heat[2] < 300)  # The longest tails overlap the other jobs.
        with ThreadPoolExecutor(len(heats)) as pool:
            running = []
            for arguments in heats:
                running.append(pool.submit(heat, *arguments))
                time.sleep(3)  # So that they take their lanes in order, and start apart.
            return [future.result() for future in running]


def select(results, scenario, contender, window):
    return [
        r for r in results if (r["scenario"], r["contender"], r["window"]) == (scenario, contender, window)
    ]


def mean(results, measure):
    return statistics.mean(result[measure] for result in results)


def judge(results, hpa_period):
    """Print the table, and return the misses."""
    scenarios = list(dict.fromkeys(result["scenario"] for result in results))
    entries = sorted({(result["contender"], result["window"]) for result in results})
    base = {name: select(results, name, "operator", 0) for name in scenarios}
    finished = [name for name in scenarios if not any("job_failed" in r["faults"] for r in base[name])]
    print(
        "\n| Job s / pod-s | " + " | ".join(f"{who} {window or ''}".strip() for who, window in entries) + " |"
    )
    for name in scenarios:
        cells = (select(results, name, *entry) for entry in entries)
        print(f"| {name} | " + " | ".join(map(_cell, cells)) + " |")

    print(f"\nAgainst the operator, as a geometric mean over {', '.join(finished)}:")
    misses = []
    for entry in entries if finished else ():
        job, pods, settled = (
            statistics.geometric_mean(
                mean(select(results, name, *entry), measure) / mean(base[name], measure) for name in finished
            )
            for measure in ("job_s", "pod_s", "pod_s_settled")
        )
        print(f"{entry}: job time {job:.2f}, pod-seconds {pods:.2f}, or {settled:.2f} with a 400 s tail")
        if entry == ("dask-hpa", JUDGED_WINDOW):
            misses += [f"job time is {job:.2f} of the operator's"] * (job > MOST_JOB_TIME)
            misses += [f"pod-seconds are {pods:.2f} of the operator's"] * (pods > MOST_POD_SECONDS)
    for period in (0, hpa_period) if finished else ():
        best = {name: best_job_seconds(SCENARIOS[name], period) for name in scenarios}
        job = statistics.geometric_mean(best[name] / mean(base[name], "job_s") for name in finished)
        cells = ", ".join(f"{name} {seconds:.0f}" for name, seconds in best.items())
        print(f"Best case with an HPA period of {period:g} s: job time {job:.2f} ({cells})")
    ours = [result for result in results if result["contender"] == "dask-hpa"]
    misses += [f"{r['scenario']} at {r['window']} s has faults: {r['faults']}" for r in ours if r["faults"]]
    if wakes := [result["wake_s"] for result in ours if result["wake_s"] is not None]:
        print(f"From the first task to a pod in an empty group: {min(wakes)} to {max(wakes)} s")
        misses += [f"a wake took {max(wakes)} s"] * (max(wakes) > LONGEST_WAKE)
    return misses + ["the operator finished nothing to compare with"] * (not finished)


def _cell(results):
    faults = sorted({fault for result in results for fault in result["faults"]})
    return f"{mean(results, 'job_s'):.0f} / {mean(results, 'pod_s'):.0f} {' '.join(faults)}".strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument("--seeds", type=int, default=3, help="runs of the operator and the 30 s window")
    parser.add_argument("--lanes", type=int, default=8, help="jobs that run at once")
    parser.add_argument("--judged-only", action="store_true", help="only the operator and the 30 s window")
    parser.add_argument("--hpa-period", type=float, default=15, help="to see what the HPA's wait costs")
    parser.add_argument("--output", type=Path, default=Path("build/race.json"))
    options = parser.parse_args()
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    heats = [
        (name, *entry, seed)
        for seed in range(options.seeds)
        for name in options.scenario or SCENARIOS
        for entry in (JUDGED if seed or options.judged_only else JUDGED + SHOWN)
    ]
    results = race(heats, options.lanes, options.hpa_period)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps(results, indent=1))
    misses = judge(results, options.hpa_period)
    for miss in misses:
        print(f"MISS: {miss}")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
