import json

import click
from click.testing import CliRunner
from msgspec.structs import replace

from dask_hpa.cli import main
from dask_hpa.cli.reporting import described, show_json
from dask_hpa.cli.status import HEADER, gist, overview
from dask_hpa.model.reading import TaskKind
from dask_hpa.model.status import Report
from tests.unit.world import START, World, decide, group, pending, pod, reading, worker, workers

NOW = START + 3


def table(*decisions, everywhere=False, now=NOW):
    return [click.unstyle(line) for line in overview(Report(now, decisions), everywhere)]


def full():
    cpu = group(
        pods=[pod("a"), pod("b"), pod("c"), pending("d"), pending("e"), pod("f", terminating=True)],
        high=5,
        created=START - 3.5 * 3600,
    )
    return decide(cpu, [TaskKind(unstarted=8)], [worker(cpu, 0, tasks=1), worker(cpu, 1)]).status


def stale():
    world, cpu = World(), group(pods=2)
    world.see(cpu, reading([], workers(cpu)))
    return world.miss(cpu, after=45).status


def test_a_row_has_each_count_the_age_and_the_cause():
    assert table(full()) == [
        "GROUP  WANTED  REQUESTED  READY  JOINED  BUSY  DRAINING  AGE  HELD BY",
        "cpu         9          5      3       2     1         1   3h  AtMaximum",
    ]


def test_unknown_is_never_shown_as_zero():
    row = table(stale(), now=START + 46)[1]
    assert row.split() == ["cpu", "?", "2", "2", "?", "?", "0", "?", "StaleScheduler"]
    document = described(stale(), START + 46)
    assert (document["wanted"], document["counts"]["joined"], document["counts"]["ready"]) == (None, None, 2)


def test_a_fault_that_is_not_the_cause_goes_below_the_table():
    cpu = group(pods=1, has_drain=False)
    _, row, _, fault, _ = table(decide(cpu, [], workers(cpu)))
    assert (row.split()[-1], fault) == ("AtMinimum", "Faults of cpu: NoDrain")


def test_long_names_are_kept_whole_within_100_columns():
    long = replace(full(), namespace="n" * 63, name="g" * 30)
    lines = table(long, full(), everywhere=True)
    assert max(map(len, lines)) <= 100
    assert lines[1] == f"{long.namespace}/{long.name}"
    assert lines[3].split() == ["ns/cpu", *lines[2].split()]


def test_a_watch_sees_a_change_in_the_counts_and_none_in_the_age():
    before = gist(Report(NOW, (full(),)))
    assert gist(Report(NOW + 5, (full(),))) == before
    assert gist(Report(NOW, (replace(full(), wanted=10),))) != before


def test_json_has_the_answer_and_no_raw_control_character(capsys):
    show_json(described(replace(full(), error="\x9b2J\x1b"), NOW))
    printed = capsys.readouterr().out
    document = json.loads(printed)
    assert printed.replace("\n", "").isprintable()
    assert (document["cause"], document["error"]) == ("AtMaximum", "\x9b2J\x1b")
    assert document["answer"].startswith("cpu has 5 pods (2 joined, 1 more draining) because that is its max")
    assert "patches" not in document


def test_the_help_says_what_each_column_means():
    said = CliRunner().invoke(main, ["status", "--help"], terminal_width=1000).output
    assert all(column in said for column in HEADER[1:])
