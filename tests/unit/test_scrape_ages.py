"""Task ages on a stock scheduler, inferred over a minute of readings."""

import pytest

from dask_hpa.scrape.ages import Ages
from dask_hpa.scrape.durations import Progress
from dask_hpa.scrape.stock_workers import Row


def worker(address, keys=0, threads=1, processing=2, occupancy=0.2):
    return Row(address, address, threads, 0, 0, occupancy, processing, keys, 0.0)


def history(rows, progress, mean=0.1):
    """Each worker's age at every second."""
    ages, seen = Ages(), {}
    for now in range(61):
        ages.update(rows(now), progress(now), mean, now)
        for row in rows(now):
            seen.setdefault(row.address, []).append(ages.age(row.address, now))
    return seen


@pytest.mark.parametrize("progress", [Progress(10, 1.0), None], ids=["metrics", "counts"])
def test_a_long_task_ages_while_another_worker_stays_young(progress):
    seen = history(lambda t: [worker("long"), worker("short", keys=10 * t)], lambda t: progress)
    assert seen["long"][-1] == 60 and max(seen["short"]) <= 3


def test_copies_releases_and_steals_do_not_make_a_long_task_young():
    def rows(t):
        keys = 5 + 3 * (t > 20) - 4 * (t > 40)
        return [worker("long", keys, processing=9 if t < 30 else 1), worker("short", keys=10 * t)]

    assert history(rows, lambda t: Progress(10, 1.0))["long"][-1] == 60


def test_nothing_is_young_while_nothing_finishes():
    assert history(lambda t: [worker("a", keys=t)], lambda t: Progress())["a"][-1] == 60


def test_a_long_task_shows_among_short_ones_on_the_same_worker():
    def rows(t):
        return [worker("mixed", 10 * t, 2, 3, occupancy=2 * t), worker("short", 20 * t, 2, 3)]

    seen = history(rows, lambda t: Progress(30, 3.0))
    assert seen["mixed"][-1] >= 58 and max(seen["short"]) <= 2


def test_the_end_of_a_long_task_starts_the_next_one_young():
    seen = history(
        lambda t: [worker("a", keys=t // 40)], lambda t: Progress(1, 40) if t == 40 else Progress(), 40
    )
    assert (seen["a"][39], seen["a"][40], seen["a"][60]) == (39, 1, 21)


def test_workers_that_keep_no_results_stay_under_30_seconds_only_if_no_thread_is_stuck():
    def rows(t):
        return [worker("a"), worker("b")]

    assert max(history(rows, lambda t: Progress(19, 1.9))["a"]) <= 20
    assert history(rows, lambda t: Progress(10, 1.0))["a"][-1] == 60


def test_an_idle_moment_starts_the_count_again():
    seen = history(lambda t: [worker("a", processing=t != 50)], lambda t: Progress())
    assert (seen["a"][50], seen["a"][60]) == (0, 10)
