"""The simulation's table of ratios to the operator, and the targets that they miss."""

import statistics

MEASURES = {"job_s": "job time", "pod_s": "pod-seconds", "node_s": "node-seconds"}
MOST_IN_ALL, MOST_IN_ONE = (0.82, 0.85, 0.70), (1.15, 1.5, 1.5)
MOST_FOR_COST, MOST_SPREAD = 0.70, 1.1


def ratios(rows, scaler, workload=None):
    """Job time, pod-seconds and node-seconds against the operator's, as geometric means."""
    theirs = {(row["workload"], row["startup"]): row for row in rows if row["scaler"] == "operator"}
    ours = [row for row in rows if row["scaler"] == scaler and workload in (None, row["workload"])]
    return [
        statistics.geometric_mean(
            row[measure] / theirs[row["workload"], row["startup"]][measure] for row in ours
        )
        for measure in MEASURES
    ]


def judge(rows, whole):
    """Print the table, and return the misses. The means' targets are for the days and traces as a `whole`."""
    workloads = list(dict.fromkeys(row["workload"] for row in rows))
    scalers = list(dict.fromkeys(row["scaler"] for row in rows if row["scaler"] != "operator"))
    print(
        "| Job time / pod-seconds / node-seconds | "
        + " | ".join(scalers)
        + " |\n"
        + "| --- " * (len(scalers) + 1)
        + "|"
    )
    for workload in (*workloads, None):
        cells = ("{:.2f} / {:.2f} / {:.2f}".format(*ratios(rows, scaler, workload)) for scaler in scalers)
        print(f"| {workload or 'All'} | " + " | ".join(cells) + " |")

    spreads = {
        scaler: statistics.geometric_mean(row["spread"] for row in rows if row["scaler"] == scaler)
        for scaler in ("operator", *scalers)
    }
    print("Nodes in use, against those needed:", ", ".join(f"{k} {v:.2f}" for k, v in spreads.items()))

    misses = ["the default's pods are spread over too many nodes"] * (spreads.get("default", 1) > MOST_SPREAD)
    for workload in (*workloads, *[None] * whole) if "default" in scalers else ():
        limits = MOST_IN_ONE if workload else MOST_IN_ALL
        for measure, ratio, most in zip(
            MEASURES.values(), ratios(rows, "default", workload), limits, strict=True
        ):
            misses += [f"{workload or 'all'}: {measure} {ratio:.3f} is above {most}"] * (ratio > most)
    if whole and "cost" in scalers and ratios(rows, "cost")[1] > MOST_FOR_COST:
        misses.append(f"cost uses more than {MOST_FOR_COST} of the operator's pod-seconds")
    if whole and {"speed", "window-300"} <= {*scalers}:
        (job, pods, _), (their_job, their_pods, _) = ratios(rows, "speed"), ratios(rows, "window-300")
        misses += ["speed is not both as fast as window-300 and cheaper"] * (
            job > their_job or pods >= their_pods
        )
    return misses
