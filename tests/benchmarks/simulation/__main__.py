"""Simulate days of work, or check the simulator against a real race. Exits 1 on a miss."""

import argparse
import json
import random
import statistics
import sys
from pathlib import Path

from tests.benchmarks.race.scenarios import PROCESS_START, SCENARIOS, TAIL
from tests.benchmarks.simulation.scalers import HPA_PERIOD, DaskHpa, Operator, ideal, simulate
from tests.benchmarks.simulation.workloads import WORKLOADS

STARTUPS = (5, 60, 600)
WINDOWS = (30, 60, 300, 1200)
MOST_ERROR = 0.2


def days(seed, workloads, target_duration):
    """The mean job's seconds and the day's pod-hours, from an empty group."""
    print(
        "| Workload | Start-up | Ideal | Operator (reruns) | " + " | ".join(f"{w} s" for w in WINDOWS) + " |"
    )
    print("| --- " * (4 + len(WINDOWS)) + "|")
    for name in workloads:
        generate, high = WORKLOADS[name]
        jobs = generate(random.Random(f"{name} {seed}"))
        for startup in STARTUPS:
            scalers = [Operator(), *(DaskHpa(window, target_duration, every=5) for window in WINDOWS)]
            outcomes = [
                ideal(jobs, high, startup),
                *(simulate(s, jobs, 0, high, startup, 1500) for s in scalers),
            ]
            cells = [f"{each.job_s:.0f} / {each.pod_s / 3600:.0f}" for each in outcomes]
            cells[1] += f" ({outcomes[1].reruns:,})"
            print(f"| {name} | {startup} s | " + " | ".join(cells) + " |", flush=True)


def check(results):
    """The mean error of each measure, over the race's scenarios with one group."""
    errors = {}
    for real in results:
        scenario = SCENARIOS[real["scenario"]]
        if len(scenario.groups) > 1 or real["contender"] == "plain-hpa" or "job_failed" in real["faults"]:
            continue
        (group,), (step,) = scenario.groups, scenario.steps
        outcomes = [
            simulate(
                Operator() if real["contender"] == "operator" else DaskHpa(real["window"]),
                *(
                    [(0.5, step.seconds)],
                    group.low,
                    group.high,
                    group.start_delay + PROCESS_START,
                    TAIL,
                    phase,
                ),
            )
            for phase in range(HPA_PERIOD)
        ]
        line = f"{real['scenario']:11} {real['contender']:9} {real['window']:4}"
        for measure in ("job_s", "pod_s"):
            simulated = statistics.mean(getattr(outcome, measure) for outcome in outcomes)
            errors.setdefault((real["contender"], measure), []).append(abs(simulated / real[measure] - 1))
            line += f"   {measure} {real[measure]:6.0f} real, {simulated:6.0f} simulated"
        print(line)
    return {key: statistics.mean(values) for key, values in errors.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workload", action="append", choices=WORKLOADS, help="default: all")
    parser.add_argument("--target-duration", type=float, default=5.0)
    parser.add_argument("--check", type=Path, metavar="RACE.JSON", help="compare with a real race instead")
    options = parser.parse_args()
    if not options.check:
        days(options.seed, options.workload or WORKLOADS, options.target_duration)
        return
    errors = check(json.loads(options.check.read_text()))
    for (contender, measure), error in errors.items():
        print(f"{contender} {measure}: mean error {error:.0%}{'  MISS' * (error > MOST_ERROR)}")
    sys.exit(not errors or max(errors.values()) > MOST_ERROR)


if __name__ == "__main__":
    main()
