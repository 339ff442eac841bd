"""Real libraries on groups at zero. The examples of docs/recipes.md run as they are written there."""

import gc
import os
import re
import shlex
import time
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
import xgboost.dask
from click.testing import CliRunner
from distributed import get_worker
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV

import dask_hpa
from dask_hpa import names
from dask_hpa.cli import main
from tests.e2e.support import holds, manifests
from tests.e2e.support.commands import never_scheduled, plain_workers
from tests.e2e.support.stage import scaled

WINDOW = 2
RECIPES = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
EXAMPLE = re.compile(r"^#+ ([^\n]*)\n(?:(?!^#).)*?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PYTHON = {heading: code for heading, language, code in EXAMPLE.findall(RECIPES) if language == "python"}
SHELL = [code for _, language, code in EXAMPLE.findall(RECIPES) if language == "sh"]
ARRAY, DATAFRAME, SEARCH, BOOST = PYTHON  # A new recipe needs a test.


def follow(recipe, client, **given):
    scope = {"client": client, "dask": dask, "dask_hpa": dask_hpa, **given}
    with client.as_current(), dask.config.set(scheduler=client):
        exec(PYTHON[recipe], scope)
    return scope


def test_the_commands_of_the_recipes_attach_their_groups(sandbox, adapter, namespace):
    assert RECIPES.count("```") == 2 * (len(PYTHON) + len(SHELL))
    groups = [thing for name in ("cpu", "gpu", "spot", "on-demand") for thing in plain_workers(name)]
    sandbox.apply(never_scheduled([*manifests.scheduler(probe=True), *groups]), namespace)
    for line in "".join(SHELL).replace("\\\n", "").splitlines():
        words = [*shlex.split(line)[1:], "--kubeconfig", str(sandbox.kubeconfig), "-n", namespace]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    maxima = {hpa["metadata"]["name"]: hpa["spec"]["maxReplicas"] for hpa in sandbox.items("hpa", namespace)}
    assert maxima == {"cpu": 40, "gpu": 8, "spot": 40, "on-demand": 10}
    assert "Berlin" in sandbox.get("deployment", "cpu", namespace)["metadata"]["annotations"][names.SCHEDULE]


@pytest.mark.parametrize("recipe", [ARRAY, DATAFRAME])
def test_a_gpu_step_wakes_the_gpu_group_and_runs_there(stage, recipe):
    def predict(part):
        on_gpu = float("GPU" in get_worker().state.total_resources)
        return part * on_gpu

    stage.start(scaled("cpu", low=0, high=1), scaled("gpu", low=0, high=1, resources={"GPU": 1}))
    frame = dd.from_pandas(pd.DataFrame({"score": np.ones(40)}), npartitions=4)
    given = {"images": da.ones(40, chunks=10), "frame": frame, "meta": {"score": float}}
    assert follow(recipe, stage.client, predict=predict, **given)["total"] == 40


def test_a_search_from_zero_spreads_over_all_pods_though_they_are_slow_to_start(stage, tmp_path):
    record = tmp_path / "fits"

    class Slow(DummyClassifier):
        def fit(self, features, labels):
            time.sleep(2)
            with record.open("a") as fits:
                print(os.environ.get("POD_NAME", "client"), file=fits)
            return super().fit(features, labels)

    stage.start(scaled(low=0, high=4, window=10, start_delay=12))  # joblib itself waits for 10 s.
    given = {"model": Slow(), "grid": {"random_state": range(12)}, "GridSearchCV": GridSearchCV}
    scope = follow(SEARCH, stage.client, features=np.ones((500, 4)), labels=np.arange(500) % 2, **given)
    *fits, refit = record.read_text().split()
    assert (len(fits), len(set(fits)), refit) == (60, 4, "client") and "client" not in fits
    assert scope["search"].best_score_ == 0.5
    with dask_hpa.joblib_backend(stage.client):
        assert joblib.effective_n_jobs(-1) == 4


def test_joblib_wakes_a_group_with_no_change_to_its_code(stage):
    stage.start(scaled(low=0, high=2, window=WINDOW))
    with joblib.parallel_config("dask", client=stage.client, wait_for_workers_timeout=90):
        assert joblib.Parallel(n_jobs=-1)(joblib.delayed(abs)(-n) for n in range(20)) == list(range(20))
    stage.wait_for_size(0)


def test_xgboost_trains_on_the_requested_pods_and_again_after_a_pause_with_no_request(stage):
    stage.start(scaled(low=0, high=3, window=WINDOW))
    client, features = stage.client, da.random.default_rng(0).random((30_000, 8), chunks=(2_500, 8))
    scope = follow(BOOST, client, xgboost=xgboost, features=features, labels=features[:, 0] > 0.5)
    booster, matrix = scope["model"]["booster"], scope.pop("matrix")
    assert list(booster.inplace_predict(np.array([[0.1] * 8, [0.9] * 8])).round()) == [0, 1]
    holders = set(matrix.worker_map)
    assert len(holders) > 1
    holds(lambda: holders <= client.nthreads().keys(), "its workers stay", 6 * WINDOW)
    with client.as_current():
        assert xgboost.dask.train(client, {}, matrix, num_boost_round=2)["booster"].num_boosted_rounds() == 2
    del matrix
    gc.collect()  # XGBoost keeps its futures in a cycle.
    stage.wait_for_size(0)
