"""dask-hpa against the real Dask operator, in one run. Exits 1 on a miss."""

import argparse
import json
import logging
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.race.contenders import BUILDERS, serve_dask_target
from tests.benchmarks.race.heat import run_heat
from tests.benchmarks.race.scenarios import SCENARIOS
from tests.benchmarks.race.verdict import DASK_HPA, OPERATOR, judge
from tests.benchmarks.simulation.check import check
from tests.e2e.support.cluster import Adapter, Sandbox
from tests.platforms.dask_operator import start_operator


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

        heats.sort(key=lambda heat: heat[1] != "window-300")  # The longest tails overlap the other jobs.
        with ThreadPoolExecutor(len(heats)) as pool:
            running = []
            for arguments in heats:
                running.append(pool.submit(heat, *arguments))
                time.sleep(3)  # So that they take their lanes in order, and start apart.
            return [future.result() for future in running]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenario", action="append", choices=SCENARIOS, help="default: all")
    parser.add_argument("--seeds", type=int, default=3, help="runs of each contender")
    parser.add_argument("--lanes", type=int, default=8, help="jobs that run at once")
    parser.add_argument("--also", action="append", default=[], choices=BUILDERS, help="shown, and not judged")
    parser.add_argument("--hpa-period", type=float, default=15, help="to see what the HPA's wait costs")
    parser.add_argument("--output", type=Path, default=Path("build/race.json"))
    options = parser.parse_args()
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    heats = [
        (name, contender, seed)
        for seed in range(options.seeds)
        for name in options.scenario or SCENARIOS
        for contender in dict.fromkeys([OPERATOR, DASK_HPA, *options.also])
    ]
    results = race(heats, options.lanes, options.hpa_period)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(json.dumps(results, indent=1))
    misses = judge(results, options.hpa_period) + check(results)
    for miss in misses:
        print(f"MISS: {miss}")
    sys.exit(bool(misses))


if __name__ == "__main__":
    main()
