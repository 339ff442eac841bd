"""What the adapter words for the dashboard's page."""

import json

import pytest
from msgspec.structs import replace

from dask_hpa.model.decision import Decision
from dask_hpa.model.status import Step
from dask_hpa.reasons import Cause, because
from dask_hpa.report.answer import answer
from dask_hpa.report.picture import MOST_BYTES, picture
from dask_hpa.server.learnt.recall import page_of
from dask_hpa.server.learnt.shard import Learnt
from tests.unit.pictures import HOSTILE, PODS, USES, status
from tests.unit.world import START as NOW


def shown(group):
    return json.loads(picture([group], NOW))["groups"][0]


def test_it_gives_the_size_and_the_cure_in_the_words_of_explain():
    group = status(NOW, reasons=(because(Cause.IMAGE_PULL, "no such image", "correct its name"),))
    assert shown(group)["answer"] == answer(group, NOW).sentence
    [(_, [words], alarming)] = shown(group)["why"]
    assert alarming and words.endswith("no such image. Correct its name.")


def test_each_pod_has_a_state():
    _, (counts, (_, rows, _)), _ = shown(status(NOW))["pods"][0]
    assert {name.rpartition("-")[2]: state for name, state, *_ in rows} == {
        "new": "starting",
        "broken": "not working: keeps crashing",
        "empty": "idle",
        "full": "holding data",
        "chosen": "set aside: runs short tasks",
        "working": "busy",
        "host": "held: hosts an actor",
        "old": "leaving",
    }
    assert counts.startswith("1 held, 1 set aside, 1 busy")


def test_an_expired_reading_shows_no_pod():
    assert shown(status(NOW, expires=NOW - 1))["pods"][0][1] == ["It is unknown what the pods are doing."]


def test_hours_have_a_cost_only_if_there_is_a_price():
    def usage(**fields):
        return shown(status(NOW, **fields))["pods"][1][1][0]

    assert usage().endswith("2.50 pod-hours, which cost 1.00: 2.00 busy, 0.50 kept warm.")
    assert "cost" not in usage(price=None)


def test_the_steps_have_wanted_starting_and_working_pods():
    group = shown(status(NOW))
    assert [step[1:4] for step in group["steps"]] == [[1, 0, 1], [9, 0, 1], [9, 6, 1], [9, 0, 7]]
    [(at, _, kind, sentence)] = group["changes"]
    assert (at, kind) == (NOW - 420, "size") and "from 1 to 7 because 240 tasks were waiting" in sentence


def test_control_characters_are_spelled_out():
    group = status(NOW, HOSTILE, HOSTILE, reasons=(because(Cause.IMAGE_PULL, HOSTILE),))
    assert "\u202e" not in json.dumps({**shown(group), "name": ""}, ensure_ascii=False)


@pytest.mark.parametrize(("groups", "finding"), [(1, "x"), (64, "x"), (64, "\U0001f600" * 900)])
def test_the_largest_picture_is_cut_to_fit_and_keeps_the_latest(groups, finding):
    group = status(
        NOW,
        pods=tuple(replace(PODS[0], name=f"{n:x>253}") for n in range(2000)),
        history=tuple(Step(NOW - 1000 + n, n, n, n, USES, "x" * 200) for n in range(1000)),
        reasons=(because(Cause.IMAGE_PULL, finding),) * 8,
    )
    encoded = picture([replace(group, name=f"g{n}") for n in range(groups)], NOW)
    assert len(encoded.encode()) <= MOST_BYTES
    assert [each["steps"][-1][1] for each in json.loads(encoded)["groups"]] == [999] * groups
    assert "more pods" in encoded


def test_a_fault_in_the_wording_costs_only_the_page(caplog):
    assert json.loads(page_of([Decision(status(NOW))], Learnt(), NOW))["groups"]
    assert page_of([Decision(status(NOW, counts=None))], Learnt(), NOW) == ""
    assert "page failed" in caplog.text
