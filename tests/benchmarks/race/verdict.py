"""The race's table, its ratios to the operator, and the targets that they miss."""

import statistics

from tests.benchmarks.race.best_case import best_job_seconds, least_cost, trades
from tests.benchmarks.race.contenders import PEERS
from tests.benchmarks.race.scenarios import COLLECTIONS, SCENARIOS, SLEEPING

# The most job time and pod-seconds, against the operator's.
TARGETS = (("sleeping tasks", SLEEPING, 0.95, 0.70), ("real collections", COLLECTIONS, 0.85, 0.75))
SLOWEST_PROGRAM, LONGEST_WAKE = 1.05, 3.0
OPERATOR, DASK_HPA = "operator", "default"  # The contenders that are judged.


def judge(results, hpa_period):
    """Print the table, and return the misses."""
    runs = {}
    for result in results:
        runs.setdefault(result["contender"], {}).setdefault(result["scenario"], []).append(result)
    _print_table(runs)
    ended = {name: ["job_failed" not in r["faults"] for r in each] for name, each in runs[OPERATOR].items()}
    always, ever = ([name for name in ended if often(ended[name])] for often in (all, any))

    misses = [] if always else ["the operator finished nothing to compare with"]
    if not any(result["pods_started"] for each in runs[OPERATOR].values() for result in each):
        misses.append("the operator never started a pod, so there is nothing to compare with")
    for kind, scenarios, most_time, most_pods in TARGETS:
        if judged := [name for name in always if name in scenarios]:
            _print_ratios(runs, judged, f"always finishes, of the {kind}", hpa_period)
            if scenarios is COLLECTIONS:
                theirs = [[_mean(runs[OPERATOR][name], m) for m in ("job_s", "pod_s")] for name in judged]
                least = least_cost([trades(scenarios[name]) for name in judged], theirs, most_time)
                print(f"Best case with no HPA to wait for: job time {most_time} for pod-seconds {least:.2f}")
            job, pods = (_ratio(runs, DASK_HPA, judged, m) for m in ("job_s", "pod_s"))
            misses += [f"{kind}: job time is {job:.2f} of the operator's"] * (job > most_time)
            misses += [f"{kind}: pod-seconds are {pods:.2f} of the operator's"] * (pods > most_pods)
    for name in always:
        if name in COLLECTIONS and (job := _ratio(runs, DASK_HPA, [name], "job_s")) > SLOWEST_PROGRAM:
            misses.append(f"{name}: job time is {job:.2f} of the operator's")
    if ever != always:
        _print_ratios(runs, ever, "finished at least once (not judged)", hpa_period)

    ours = [result for result in results if result["contender"] not in PEERS]
    misses += [
        f"{r['scenario']} under {r['contender']} has faults: {r['faults']}" for r in ours if r["faults"]
    ]
    if wakes := [result["wake_s"] for result in ours if result["wake_s"] is not None]:
        print(f"From the first task to a pod in an empty group: {min(wakes)} to {max(wakes)} s")
        misses += [f"a wake took {max(wakes)} s"] * (max(wakes) > LONGEST_WAKE)
    return misses


def _mean(results, measure):
    return statistics.mean(result[measure] for result in results)


def _ratio(runs, entry, scenarios, measure):
    return statistics.geometric_mean(
        _mean(runs[entry][name], measure) / _mean(runs[OPERATOR][name], measure) for name in scenarios
    )


def _print_table(runs):
    entries = sorted(runs)
    print("\n| Job s / pod-s | " + " | ".join(entries) + " |")
    for name in runs[OPERATOR]:
        print(f"| {name} | " + " | ".join(_cell(runs[entry][name]) for entry in entries) + " |")


def _cell(results):
    faults = sorted({fault for result in results for fault in result["faults"]})
    return f"{_mean(results, 'job_s'):.0f} / {_mean(results, 'pod_s'):.0f} {' '.join(faults)}".strip()


def _print_ratios(runs, scenarios, which, hpa_period):
    print(f"\nAgainst the operator, as a geometric mean over those that it {which}: {', '.join(scenarios)}")
    for entry in sorted(runs):
        job, pods = (_ratio(runs, entry, scenarios, m) for m in ("job_s", "pod_s"))
        print(f"{entry}: job time {job:.2f}, pod-seconds {pods:.2f}")
    for period in (0, hpa_period):
        best = {name: best_job_seconds(SCENARIOS[name], period) for name in scenarios}
        job = statistics.geometric_mean(best[name] / _mean(runs[OPERATOR][name], "job_s") for name in best)
        cells = ", ".join(f"{name} {seconds:.0f}" for name, seconds in best.items())
        print(f"Best case with an HPA period of {period:g} s: job time {job:.2f} ({cells})")
