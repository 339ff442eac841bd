"""Pods that a queue holds back or a quota refuses."""

import pytest

from dask_hpa.model.reading import ClientWaits, Request
from dask_hpa.reasons import Cause
from tests.unit.decisions import QUEUED, with_one_more
from tests.unit.world import (
    World,
    group,
    reading,
)


def test_a_long_wait_in_a_queue_is_no_fault():
    decision, _ = with_one_more([QUEUED])
    [reason] = decision.reasons
    assert reason.message == "a queue has yet to admit pod b (scheduling gate kueue.x-k8s.io/admission)"
    assert not reason.is_fault and not reason.cure


def test_a_request_waits_for_as_long_as_its_pods_are_queued():
    world = World()
    world.see(group(pods=[QUEUED]), reading(waits=ClientWaits(listening=True, requests=(Request(1, 1),))))
    [reply] = world.history.advice.answers
    assert (reply.refusal, reply.note) == ("", "new pods wait in a queue")


@pytest.mark.parametrize(
    ("refusal", "cause", "cure"),
    [
        (
            "exceeded quota: q, requested: pods=1, used: pods=2, limited: pods=2",
            Cause.QUOTA,
            "raise the quota",
        ),
        (
            "failed quota: q: must specify limits.cpu for: worker",
            Cause.CREATE_FAILED,
            "set those requests or",
        ),
        (
            "insufficient quota to match these scopes: [{PriorityClass In [high]}]",
            Cause.CREATE_FAILED,
            "add a",
        ),
        ("status unknown for quota: q, resources: pods", Cause.CREATE_FAILED, "wait for Kubernetes"),
        ('serviceaccount "quota-reader" not found', Cause.CREATE_FAILED, "correct the pod template"),
    ],
)
def test_each_refusal_of_a_quota_has_its_own_cure(refusal, cause, cure):
    decision, _ = with_one_more([], replicas=2, create_failure=f'pods "cpu-x" is forbidden: {refusal}')
    [reason] = decision.reasons
    assert reason.cause is cause and refusal in reason.message and reason.cure.startswith(cure)
