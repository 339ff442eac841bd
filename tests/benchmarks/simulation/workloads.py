"""Seeded days of work."""

import math
import random

from tests.benchmarks.work import Job, flat, loop

DAY = 86_400


def _arrivals(chance, mean_gap, share=lambda at: 1.0):
    at = 0.0
    while (at := at + chance.expovariate(1 / mean_gap)) < DAY:
        if chance.random() < share(at):
            yield at


def _tasks(chance, number, median, spread):
    return flat(chance.lognormvariate(math.log(median), spread) for _ in range(number))


def bursty(chance):
    """Hundreds of 2 s tasks, about every 5 minutes."""
    return [Job(_tasks(chance, chance.randint(50, 400), 2, 0.4), at) for at in _arrivals(chance, 300)]


def diurnal(chance):
    """Small jobs of 8 s tasks: two a minute at noon, almost none at night."""
    arrivals = _arrivals(chance, 30, lambda at: math.sin(math.pi * at / DAY) ** 2)
    return [Job(_tasks(chance, chance.randint(10, 60), 8, 0.5), at) for at in arrivals]


def heavy_tailed(chance):
    """Most tasks take seconds, and a few up to half an hour."""
    return [
        Job(flat(min(1800, 3 * chance.paretovariate(1.2)) for _ in range(chance.randint(20, 200))), at)
        for at in _arrivals(chance, 600)
    ]


def gpu(chance):
    """8 to 24 tasks of 3 minutes, every 20 minutes or so."""
    starts = (at + chance.uniform(0, 240) for at in range(0, DAY, 1200))
    return [Job(_tasks(chance, chance.randint(8, 24), 180, 0.2), at) for at in starts]


def loops(chance):
    """Every two hours, a program persists a table and makes passes over it, with a pause after each."""
    jobs = []
    for at in range(0, DAY, 7200):
        parts, seconds = chance.randint(12, 60), math.exp(chance.uniform(0, 2.5))
        load, step = (
            flat([3 * seconds] * parts, f"read {at}", megabytes=100),
            flat([seconds] * parts, f"step {at}"),
        )
        jobs += loop(
            load, step, chance.randint(3, 15), math.exp(chance.uniform(1, 4.5)), at + chance.uniform(0, 900)
        )
    return jobs


def searches(chance):
    """Every hour or so, a search keeps some trials of uneven length in flight."""
    starts = (at + chance.uniform(0, 900) for at in range(0, DAY, 3600))
    return [
        Job(
            _tasks(chance, chance.randint(30, 150), chance.uniform(3, 30), 0.6),
            at,
            in_flight=chance.randint(4, 24),
        )
        for at in starts
    ]


def days(seed):
    """Each day's name, its jobs, and its group's maximum."""
    for generate, most in (
        (bursty, 24),
        (diurnal, 24),
        (heavy_tailed, 24),
        (gpu, 8),
        (loops, 24),
        (searches, 24),
    ):
        name = generate.__name__.replace("_", "-")
        yield name, generate(random.Random(f"{name} {seed}")), most
