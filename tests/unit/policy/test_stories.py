"""What must hold in every plan, however odd the cluster."""

import re

import pytest

from dask_hpa import names
from dask_hpa.model.status import Tier
from dask_hpa.reasons import Cause
from tests.unit.policy.stories import story
from tests.unit.world import causes

NONSENSE = re.compile(r"\b(None|nan|inf)\b|(?<![\w-])-\d|: $")


@pytest.mark.parametrize("first", range(0, 400, 20))
def test_every_plan_is_sound(first):
    for seed in range(first, first + 20):
        for groups, seen, decisions, advice in story(seed):
            for of, decision in zip(groups, decisions, strict=True):
                check_numbers(of, decision)
                check_actions(of, decision, seen)
                check_words(of, decision)
                check_advice(of, decision, advice)


def check_numbers(of, decision):
    always = ("work", "held", "data")
    assert all(floor.pods >= (floor.name not in always) or not of.replicas for floor in decision.floors)
    assert decision.wanted == max((floor.pods for floor in decision.floors), default=None)
    assert all(share.slots_here >= 0 <= share.unstarted for share in decision.shares)
    if decision.served is not None:
        assert decision.served == of.replicas if of.frozen else decision.served >= decision.wanted


def check_actions(of, decision, seen):
    sizes = [decision.cross_zero_to, decision.resize and decision.resize.replicas]
    sizes = [size for size in sizes if size is not None]
    assert len(sizes) <= 1 and of.replicas not in sizes
    if of.frozen or (seen is None and not decision.has(Cause.NO_SCHEDULER)):
        assert not (sizes or decision.reap or decision.patches)
    assert seen or not decision.reap
    marks = {p.name for p in decision.patches if p.annotations.get(names.DELETION_COST) == str(-(2**31))}
    assert marks.isdisjoint(each.name for each in decision.pods if each.tier is Tier.HELD)


def check_words(of, decision):
    for words in (*(r.message for r in decision.reasons), *(f.sentence for f in decision.floors)):
        assert not NONSENSE.search(words), words
    if of.frozen:
        assert {Cause.AT_MAXIMUM, Cause.AT_MINIMUM, Cause.WINDOW}.isdisjoint(causes(decision))
    assert not decision.has(Cause.QUOTA_SHARED) or decision.has(Cause.QUOTA)


def check_advice(of, decision, advice):
    if not advice:
        return
    assert all(each.workers > 0 for each in advice.coming)
    leaving = {leaver.name for leaver in advice.aside if leaver.group == of.uid}
    assert leaving.isdisjoint(each.name for each in decision.pods if each.tier is Tier.HELD)
    staying = [each for each in of.pods if not each.terminating and each.name not in leaving]
    if leaving - {each.name for each in of.pods if each.terminating}:
        assert not of.frozen and len(staying) >= decision.wanted
