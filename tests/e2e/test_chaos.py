"""The promise, with real data under deletions, evictions and rollouts. CHAOS_SEED and CHAOS_BLOWS vary it."""

import os

from dask_hpa.reasons import Cause
from tests.chaos.job import GPU_IMAGE
from tests.chaos.storm import weather
from tests.e2e.support.stage import scaled


def test_answers_are_those_of_a_fixed_cluster_and_no_task_runs_twice(stage):
    options = {"memory": "600MiB", "grace": 300}
    gpu = {"resources": {"GPU": 1}, "env": {"PYTHONPATH": str(GPU_IMAGE)}}
    stage.start(scaled("cpu", low=2, high=3, **options), scaled("gpu", low=1, high=2, **options, **gpu))

    def kubectl(*words, stdin=""):
        return stage.sandbox.kubectl(*words, "-n", stage.namespace, stdin=stdin)

    weather(stage.client, kubectl, blows=int(os.environ.get("CHAOS_BLOWS", 6)), models=24)
    for group in ("cpu", "gpu"):
        status = stage.decision(group)
        assert (status.losses.tasks, status.losses.results, status.has(Cause.DRAIN_FAILED)) == (0, 0, False)
