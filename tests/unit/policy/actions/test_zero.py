"""Who leaves zero when the HPA itself has `minReplicas: 0`."""

import msgspec
import pytest

from dask_hpa.kube import wire
from dask_hpa.model.reading import TaskKind
from dask_hpa.platforms import convert
from tests.unit.world import decide, group


@pytest.mark.parametrize(
    ("status", "reason", "minimum", "woken_to"),
    [
        ("True", "ValidMetricFound", 0, None),  # Up to 1.35, or it set the zero itself.
        ("False", "ScalingDisabled", 0, 3),  # From 1.36, when something else did.
        ("False", "FailedGetObjectMetric", 0, None),
        ("False", "ScalingDisabled", 1, None),
    ],
)
def test_the_adapter_wakes_what_such_an_hpa_will_not(status, reason, minimum, woken_to):
    source = {
        "metadata": {"name": "cpu"},
        "spec": {
            "scaleTargetRef": {"kind": "Deployment", "name": "cpu"},
            "minReplicas": minimum,
            "maxReplicas": 3,
        },
        "status": {
            "conditions": [{"type": "ScalingActive", "status": status, "reason": reason, "message": "why"}]
        },
    }
    empty = group(hpas=(convert.hpa(msgspec.convert(source, wire.Hpa)),))
    assert decide(empty, [TaskKind({}, 9)]).cross_zero_to == woken_to
    assert decide(empty).cross_zero_to is None
