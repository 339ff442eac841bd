"""Compare the simulator with a real race."""

import statistics

from tests.benchmarks.race.scenarios import SCENARIOS, SLEEPING, TAIL
from tests.benchmarks.simulation.ours import HPA_PERIOD
from tests.benchmarks.simulation.scalers import SCALERS, simulate

MOST_BIAS = 0.07


def over_phases(scaler, workload, process_start):
    return [simulate(scaler(), workload, TAIL, phase, process_start) for phase in range(HPA_PERIOD)]


def check(results):
    """Print how far the simulator is off, and to which side. Return the misses."""
    # How long a worker's process takes to join depends on the machine, so the race measures it.
    shares, process_start = {}, statistics.median([s for real in results for s in real["start_s"]] or [0])
    print(f"A worker's process took {process_start:.1f} s to start")
    for contender in sorted({real["contender"] for real in results} & SCALERS.keys()):
        stops = [each for real in results if real["contender"] == contender for each in real["stop_s"]]
        modelled = SCALERS[contender]().process_stop
        print(
            f"{contender}: a pod took {statistics.median(stops or [0]):.1f} s to stop, and {modelled} s here"
        )
    for real in results:
        workload, contender = SCENARIOS[real["scenario"]], real["contender"]
        # The model has no imports or transfers, and its operator does not lose the pods of a second group.
        modelled = real["scenario"] in SLEEPING and len(workload.groups) == 1 and contender in SCALERS
        if not modelled or "job_failed" in real["faults"]:
            continue
        outcomes = over_phases(SCALERS[contender], workload, process_start)
        line = f"{real['scenario']:11} {contender:10}"
        for measure, field in ("job_s", "ended"), ("pod_s", "pod_s"):
            simulated = statistics.mean(getattr(outcome, field) for outcome in outcomes)
            shares.setdefault((contender, measure), []).append(simulated / real[measure])
            line += f"   {measure} {real[measure]:6.0f} real, {simulated:6.0f} simulated"
        print(line)
    misses = []
    for (contender, measure), each in shares.items():
        share = statistics.geometric_mean(each)
        print(line := f"{contender} {measure}: the simulator gives {share:.2f} of the real figure")
        misses += [line] * (abs(share - 1) > MOST_BIAS)
    return misses
