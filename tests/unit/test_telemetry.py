"""The series, and the pages that describe them."""

import re
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from dask_hpa import clock
from dask_hpa.model.reading import TaskKind
from dask_hpa.policy import Told
from dask_hpa.reasons import Cause
from dask_hpa.server.store import Store
from dask_hpa.server.telemetry import Telemetry
from tests.promtool import promtool
from tests.unit.world import START, World, decide, group, workers

ROOT = Path(__file__).parents[2]


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: START + 3)
    cpu, filled = group(pods=2, high=2), Store()
    filled.put(
        decide(cpu, [TaskKind(unstarted=3)], workers(cpu, tasks=1, keys=1, bytes=50), departures=()).status
    )
    return filled


@pytest.fixture
def telemetry(store):
    used = Telemetry(store)
    used.request("custom", 200, 0.1)
    used.kube_call("GET", 200, 0.1)
    used.scrape_errors.labels("timeout").inc()
    used.add("uid-cpu", "wakes")
    return used


def families(telemetry):
    return list(text_string_to_metric_families(b"".join(telemetry.pieces()).decode()))


def of_the_group(telemetry):
    samples = (sample for family in families(telemetry) for sample in family.samples)
    return {s.name.removeprefix("dask_hpa_"): s.value for s in samples if s.labels.get("group") == "cpu"}


def test_a_groups_series_hold_its_decision(telemetry):
    pods = {"wanted": 5, "served": 5, "requested": 2, "ready": 2, "joined": 2, "busy": 2, "min": 1, "max": 2}
    rest = {"demand_slots": 5, "runnable_tasks": 5, "data_bytes": 100, "startup_seconds": 5}
    rest |= {"reading_age_seconds": 2, "wakes_total": 1, "reason": 1, "floor_pods": 1}
    nonzero = {name: value for name, value in of_the_group(telemetry).items() if value}
    assert nonzero == {f"{name}_pods": value for name, value in pods.items()} | rest


def test_losses_are_zero_where_they_are_counted_and_absent_elsewhere(store, telemetry):
    assert of_the_group(telemetry).items() >= {"interrupted_tasks_total": 0, "lost_results_total": 0}.items()
    store.put(decide(group(pods=1)).status)
    assert not of_the_group(telemetry).keys() & {"interrupted_tasks_total", "lost_results_total"}


def test_what_is_unknown_is_absent(store, telemetry):
    store.put(World().miss(group(pods=2)))
    series = of_the_group(telemetry)
    assert series["requested_pods"] == 2
    assert not series.keys() & {"wanted_pods", "served_pods", "joined_pods", "busy_pods", "demand_slots"}


def test_an_expired_decision_is_unknown_too(telemetry, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: START + 100)
    assert not of_the_group(telemetry).keys() & {"wanted_pods", "served_pods", "joined_pods"}


def test_a_deleted_group_leaves_no_series_and_no_count_to_its_namesake(store, telemetry):
    decision = store.get("ns", "cpu")
    store.remove("ns", "cpu")
    assert of_the_group(telemetry) == {}
    store.put(replace(decision, uid="another"))
    assert of_the_group(telemetry)["wakes_total"] == 0


def test_promtool_accepts_the_series(telemetry):
    done = subprocess.run(
        [promtool(), "check", "metrics"], input=b"".join(telemetry.pieces()), capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_manual_names_only_series_that_exist_with_their_labels(telemetry):
    served = {
        sample.name: set(sample.labels) - {"namespace", "scheduler", "group"}
        for family in families(telemetry)
        for sample in family.samples
    }
    rows = re.findall(r"`(dask_hpa_\w+)(?:\{(.*?)\})?`", (ROOT / "docs/metrics.md").read_text())
    assert rows and all(served[name] == set(re.findall(r"\w+", labels)) for name, labels in rows)


@pytest.mark.parametrize(
    ("for_hpas", "hpa", "recorded"),
    [(True, "cpu", True), (True, "keda-hpa-cpu", False), (False, "cpu", False)],
)
def test_a_number_that_prometheus_relays_to_an_hpa_is_recorded_with_its_lag(store, for_hpas, hpa, recorded):
    [status] = store.statuses()
    pieces = Telemetry(store).pieces(for_hpas)
    next(pieces)  # The groups are listed, and then this one is planned again.
    store.put(replace(status, hpa=hpa, served=7))
    [served] = re.findall(rb"^dask_hpa_served_pods.* (.*)", b"".join(pieces), re.M)
    assert float(served) == (7 if for_hpas else status.served)
    assert store.told(status.uid) == (Told({7: START + 3}, 60) if recorded else Told())


def test_troubleshooting_has_every_reason_once_and_says_which_are_faults():
    sections = (ROOT / "docs/troubleshooting.md").read_text().split("\n### ")
    for section, is_fault in ((sections[1], True), (sections[2], False)):
        listed = re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", section, re.M)))
        assert sorted(listed) == sorted(cause.value for cause in Cause if cause.is_fault == is_fault)


@pytest.mark.parametrize("file", ["grafana/dask-hpa.json", "deploy/helm/dask-hpa/files/alerts.yaml"])
def test_queries_name_only_series_and_reasons_that_exist(telemetry, file):
    text = (ROOT / file).read_text()
    names = {sample.name for family in families(telemetry) for sample in family.samples}
    assert set(re.findall(r"dask_hpa_\w+", text)) <= names
    reasons = {name for listed in re.findall(r'reason[=!]~?\\?"([\w|]+)', text) for name in listed.split("|")}
    assert reasons and reasons <= set(Cause)
