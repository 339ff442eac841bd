from datetime import UTC, datetime, timedelta

import pytest
from cronsim import CronSim
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from dask_hpa import clock, names
from dask_hpa.model.cluster import Period, WarmUp
from dask_hpa.policy.floors.schedule import span_of
from dask_hpa.workload import InvalidSetting, read_settings
from dask_hpa.workload.timetable import write_warm_up

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)


def read(text):
    return read_settings({names.SCHEDULE: text}).schedule


def period(start, end, zone="UTC"):
    return read(f'{{start: "{start}", end: "{end}", timezone: {zone}, pods: 2}}')[0]


def runs(each, moment):
    span = span_of(each, moment.timestamp())
    return span.start <= moment.timestamp() < span.end


@pytest.mark.parametrize(
    ("start", "end", "week"),
    [
        ("0 0 * * mon-fri", "0 0 * * tue-sat", "MTWTF.."),
        ("0 0 * * mon-fri", "0 0 * * *", "MTWTF.."),
        ("0 0 * * 0-6", "0 0 * * *", "MTWTFSS"),
        ("0 8 ? * MON-FRI", "0 18 ? * MON-FRI", "MTWTF.."),
        ("0 8 * * ?", "0 18 * * ?", "MTWTFSS"),
        ("0 8 * * sat-sun", "0 18 * * 6-0", ".....SS"),
        ("0 8 * * mon-sun", "0 18 * * 1-7", "MTWTFSS"),
        ("0 8 * * Friday-Monday", "0 18 * * *", "M...FSS"),
        ("0 8 * * wed,sat-sun", "0 18 * * *", "..W..SS"),
        ("0 8 * * mon-sun/2", "0 18 * * *", "M.W.F.S"),
        ("0 8 * nov-feb tue", "0 18 * * *", ".T....."),
    ],
)
def test_the_days_on_which_a_period_runs(start, end, week):
    noons = (MONDAY + timedelta(days=day, hours=12) for day in range(7))
    assert [runs(period(start, end), noon) for noon in noons] == [day != "." for day in week]


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Havana"])  # Havana's clocks change at midnight.
@pytest.mark.parametrize("first", ["2026-03-07", "2026-03-28", "2026-10-24", "2026-10-31"])
def test_whole_days_have_no_gap_when_the_clocks_change(zone, first):
    always, start = period("0 0 * * 0-6", "0 0 * * *", zone), datetime.fromisoformat(f"{first}T00:00Z")
    assert all(runs(always, start + timedelta(minutes=30 * step)) for step in range(3 * 48))


@pytest.mark.parametrize(
    "typed",
    [
        "{start: \u201c0 8 * * mon\u2013fri\u201d, end: \u20180 18 * * *\u2019, timezone: UTC, pods:\u00a04}",
        '{start:\t"0\t8 * * mon-fri",\tend: "0 18 * * *", timezone: UTC, pods: 4}\t',
        "-\tstart: 0 8 * * mon-fri\n\tend: 0 18 * * *\n\ttimezone: UTC\n\tpods: 4",
        "\t- start: 0 8 * * mon-fri\r\n\t\tend: 0 18 * * *\r\n\t\ttimezone: UTC\r\n\t\tpods: 4\r\n",
    ],
)
def test_tabs_and_curly_quotes_are_read_as_they_were_meant(typed):
    assert read(typed) == (Period("0 8 * * mon-fri", "0 18 * * *", "UTC", 4),)


def test_a_warm_up_lasts_a_week_at_most():
    def ending_in(days):
        return read_settings({names.WARM: write_warm_up(WarmUp(8, clock.now() + days * 86400))}).warm

    assert ending_in(7).pods == 8
    with pytest.raises(InvalidSetting, match="within a week"):
        ending_in(7.1)


PIECES = [*"{}[]:,-&*!|>'\"\n\t #?", "start", "end", "pods", r"\UFFFFFFFF", r"\ud800", r"\x", "0 8 * * *"]
TERMS = [
    "*",
    "?",
    "0",
    "1",
    "7",
    "31",
    "*/2",
    "6-0",
    "22-2",
    "1,5",
    "l",
    "lw",
    "5l",
    "1#5",
    "sat-sun",
    "-",
    "1/0",
]
CRONS = st.lists(st.just("*") | st.just("1") | st.sampled_from(TERMS), min_size=5, max_size=5).map(" ".join)


@seed(1)
@settings(max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["{}", '{{start: "{}"}}'])
)
def test_any_text_is_a_schedule_or_is_refused_with_a_cure(text, frame):
    try:
        assert read(frame.format(text)) == ()
    except InvalidSetting as refusal:
        assert refusal.cure.startswith(("write ", "add ", "a period has no "))
        assert str(refusal).isprintable()


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(CRONS, CRONS, st.integers(0, 400 * 1440))
def test_a_period_runs_when_no_end_has_followed_its_last_start(start, end, minutes):
    now = MONDAY + timedelta(minutes=minutes, seconds=30)
    try:
        each = period(start, end)
    except InvalidSetting as refusal:
        assert "cron expression" in refusal.cure or "differs" in refusal.cure
    else:
        started, ended = (next(CronSim(cron, now, reverse=True)) for cron in (each.start, each.end))
        assert runs(each, now) == (started >= ended)
