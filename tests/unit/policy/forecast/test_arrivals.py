"""What the gaps between jobs teach, and what a job costs, on cases that can be worked out by hand."""

import pytest

from dask_hpa.policy.forecast.arrivals import Arrivals, follow_arrivals
from dask_hpa.policy.forecast.prices import Prices

TERMS = Prices(wait_worth=1.0, delay=30.0, start_cost=40.0, period=10.0, most=8)


@pytest.mark.parametrize(
    ("work", "width", "warm", "cost"),
    [(80, 8, 0, 8 * 50 + 160), (80, 8, 4, 8 * 20), (1180, 8, 2, 8 * 170 + 240), (10, 0, 0, 40 + 40)],
)
def test_a_job_costs_its_wait_and_the_starts_that_pay(work, width, warm, cost):
    assert TERMS.job_cost(work, width, warm) == cost


def after(gaps, level=1, work=300.0, prices=TERMS):
    """Jobs of 10 s, after each of these gaps. The last one ends at time 0."""
    arrivals, now = Arrivals(), -sum(gaps) - 10 * len(gaps)
    for gap in gaps:
        arrivals = follow_arrivals(arrivals, level, (work, level), prices, now + gap)
        now += gap + 10
        arrivals = follow_arrivals(arrivals, 0, (0, 0), prices, now)
    return arrivals.bands


@pytest.mark.parametrize(
    ("level", "edges"), [(1, [1]), (2, [1, 2]), (3, [1, 2]), (4, [1, 2, 4]), (7, [1, 2, 4, 8])]
)
def test_a_job_counts_for_the_bands_of_which_it_fills_more_than_half(level, edges):
    assert [band.pods for band in after([0], level)] == edges


def test_a_warm_pod_is_worth_the_wait_and_the_start_that_it_saves():
    assert [band.returns[0].worth for band in after([0, 20], 4, 1200.0)] == [70, 70, 70]


@pytest.mark.parametrize(
    ("gaps", "kept", "starts"),
    [
        ([20], 30, False),
        ([60], 0, False),
        ([20, 20, 20], 30, True),
        ([20, 999, 999], 0, False),
        ([8, 8, 8, 65], 15, True),
    ],
)
def test_the_wait_is_the_one_that_would_have_gained_most(gaps, kept, starts):
    (band,) = after([0, *gaps])
    assert (band.until, band.starts) == (kept, starts)


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        ([590, 590], None),
        ([590, 590, 590], (590, 595)),
        ([590, 594, 598], (590, 605)),
        ([590, 590, 590, 100], (590, 595)),
        ([590, 590, 590, 100, 200, 300], None),
        ([590, 690, 790], None),
        ([590, 590, 590, 900, 900], None),
        ([20, 20, 20], None),
    ],
)
def test_a_job_is_expected_only_if_most_came_at_one_interval_and_misses_cost_little(gaps, expected):
    assert after([0, *gaps])[0].expected == expected


def test_the_bands_end_at_the_maximum():
    assert [band.pods for band in after([0], 99, prices=TERMS._replace(most=6))] == [1, 2, 4, 6]


def test_a_job_wider_than_the_maximum_is_priced_as_one_of_that_width():
    assert TERMS.job_cost(8000, 99, 0) == TERMS.job_cost(8000, 8, 0)
    assert [TERMS.second_worth(width) for width in (0, 99)] == [1, 8]


def test_no_pod_waits_for_a_job_for_more_than_an_hour():
    (band,) = after([0, *[3500] * 9], prices=TERMS._replace(delay=9000.0, start_cost=9000.0))
    assert band.until == 3600


def test_an_unchanged_history_of_jobs_is_not_stored_again():
    first = follow_arrivals(Arrivals(), 1, (9, 1), TERMS, 0)
    assert follow_arrivals(first, 1, (9, 1), TERMS, 50) is first


def test_a_pause_that_was_too_long_to_bridge_costs_only_the_wait():
    (band,) = after([0, 20, 20, 20, 20, 9999])
    assert band.until == 30


def test_the_span_in_which_a_job_is_expected_allows_for_those_that_were_left_out():
    """Three of five came within 4 s. Each side gets a third of that, and the late one some slack."""
    expected = after([0, 586, 590, 590, 594, 598], work=3000.0)[0].expected
    assert expected == pytest.approx((585, 597.7), abs=0.1)
