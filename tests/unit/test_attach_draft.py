"""What `attach` and `doctor` make of a namespace's objects, with no cluster."""

import pytest

from dask_hpa import names
from dask_hpa.onboarding import Refusal
from dask_hpa.onboarding.draft import Options, draft
from dask_hpa.onboarding.surroundings import Surroundings
from dask_hpa.sandbox import manifests


def beside_a_scheduler(*objects, namespace="team"):
    return Surroundings(namespace, [*manifests.scheduler(), *objects], "the test")


def changed(group, hpa, **options):
    plan = draft(beside_a_scheduler(group, hpa), group, Options(**options))
    return {change.kind: change.after for change in plan.changes}


def sleeper():
    """It sleeps at zero, and never runs fewer than three pods when awake."""
    *_, group = manifests.workers(replicas=0, annotations={names.SCALE_TO_ZERO: "true"})
    return group, *manifests.hpa(minimum=3, maximum=8)


def test_a_new_maximum_keeps_the_minimum_of_a_group_that_scales_to_zero():
    ((kind, hpa),) = changed(*sleeper(), maximum=16).items()
    assert (kind, hpa["spec"]["minReplicas"], hpa["spec"]["maxReplicas"]) == (
        "HorizontalPodAutoscaler",
        3,
        16,
    )
    with pytest.raises(Refusal, match="a minimum of 3 and a maximum of 2"):
        changed(*sleeper(), maximum=2)


def test_a_new_minimum_replaces_both_the_hpas_and_the_sleep():
    assert changed(*sleeper(), minimum=0)["HorizontalPodAutoscaler"]["spec"]["minReplicas"] == 1
    group = changed(*sleeper(), minimum=2)["Deployment"]
    assert group["spec"]["replicas"] == 2
    assert names.SCALE_TO_ZERO not in group["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("host", "namespace", "service"),
    [
        ("scheduler", "team", "scheduler"),
        ("scheduler.team", "team", "scheduler"),
        ("scheduler.team.svc.cluster.local.", "team", "scheduler"),
        ("scheduler.team.svc", None, "scheduler"),
        ("scheduler.other.svc.cluster.local", "team", None),
        ("scheduler.team-b", "team", None),
    ],
)
def test_a_service_of_another_namespace_is_not_taken_for_its_namesake(host, namespace, service):
    (group,) = manifests.workers(scheduler=host, labelled=False, drain=False)
    assert beside_a_scheduler(group, namespace=namespace).dialled_service(group) == service
