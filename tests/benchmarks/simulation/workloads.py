"""Seeded days of work. Each is a list of jobs: an arrival, and the length of each task."""

import math

DAY = 86_400


def _arrivals(chance, mean_gap, share=lambda at: 1.0):
    at = 0.0
    while (at := at + chance.expovariate(1 / mean_gap)) < DAY:
        if chance.random() < share(at):
            yield at


def _tasks(chance, number, median, spread):
    return [chance.lognormvariate(math.log(median), spread) for _ in range(number)]


def bursty(chance):
    """Hundreds of 2 s tasks, about every 5 minutes."""
    return [(at, _tasks(chance, chance.randint(50, 400), 2, 0.4)) for at in _arrivals(chance, 300)]


def diurnal(chance):
    """Small jobs of 8 s tasks: two a minute at noon, almost none at night."""
    arrivals = _arrivals(chance, 30, lambda at: math.sin(math.pi * at / DAY) ** 2)
    return [(at, _tasks(chance, chance.randint(10, 60), 8, 0.5)) for at in arrivals]


def heavy_tailed(chance):
    """Most tasks take seconds, and a few up to half an hour."""
    return [
        (at, [min(1800, 3 * chance.paretovariate(1.2)) for _ in range(chance.randint(20, 200))])
        for at in _arrivals(chance, 600)
    ]


def gpu(chance):
    """8 to 24 tasks of 3 minutes, every 20 minutes or so."""
    starts = (at + chance.uniform(0, 240) for at in range(0, DAY, 1200))
    return [(at, _tasks(chance, chance.randint(8, 24), 180, 0.2)) for at in starts]


# Each with its group's maximum.
WORKLOADS = {
    "bursty": (bursty, 24),
    "diurnal": (diurnal, 24),
    "heavy-tailed": (heavy_tailed, 24),
    "gpu": (gpu, 8),
}
