"""The shapes that we read, against what the real `dask worker` makes of the same flags."""

import json
import subprocess
import sys

import dask.config
import pytest

from dask_hpa.workload import read_shape

CORES, MEMORY = 6, 12 * 2**30
FLAGS = [
    "",
    "--nthreads 2",
    "--nthreads 0 --nworkers 2",
    "--nthreads 12",
    "--nworkers 4",
    "--nworkers 7",
    "--nworkers -2",
    "--nworkers auto --nthreads 5",
    "--nworkers 2 --nthreads 1 --memory-limit auto",
    "--nworkers 2 --memory-limit 3G --resources GPU=1,MEM=2e9",
    "--memory-limit 0.25",
    "--memory-limit 1",
    "--memory-limit 0",
    "--memory-limit 2e9",
    "--memory-limit 500m",
    "--memory-limit 1TiB",
]
# Runs the real command as if under the container's limits, up to the point where its nannies would start.
REAL = f"""
import contextlib, gc, json, sys
import dask.system
dask.system.CPU_COUNT = {CORES}
import distributed.system
distributed.system.MEMORY_LIMIT = {MEMORY}
from distributed.cli import dask_worker

class Unstarted(dask_worker.Nanny):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        made.append(self)

    def __await__(self):
        raise NotImplementedError

dask_worker.Nanny, shapes = Unstarted, []
for flags in sys.argv[1:]:
    made = []
    gc.set_threshold(700, 10, 10)  # Each run triples it.
    with contextlib.suppress(NotImplementedError):
        dask_worker.main(["tcp://127.0.0.1:1", "--host=127.0.0.1", *flags.split()], standalone_mode=False)
    one = made[0]
    shapes.append([len(made), one.nthreads, one.memory_manager.memory_limit, one.resources or {{}}])
print(json.dumps(shapes))
"""


def shape_of(flags="", env=()):
    limits = {"cpu": f"{CORES * 1000 - 500}m", "memory": MEMORY}
    container = {
        "args": ["dask", "worker", *flags.split()],
        "resources": {"limits": limits},
        "env": list(env),
    }
    shape = read_shape({"containers": [container]}, {})
    return [shape.processes, shape.threads, shape.memory, shape.resources]


def test_flags_and_limits_give_the_workers_that_dask_starts():
    real = subprocess.run([sys.executable, "-c", REAL, *FLAGS], capture_output=True, text=True)
    assert real.returncode == 0, real.stderr
    expected = dict(zip(FLAGS, json.loads(real.stdout), strict=True))
    assert {flags: shape_of(flags) for flags in FLAGS} == expected


@pytest.mark.parametrize(("suffix", "value"), [("__GPU", "1"), ("", '{"GPU": 2, "big_mem": 1e9}')])
def test_variables_give_the_resources_that_dask_reads(suffix, value):
    name = f"DASK_DISTRIBUTED__WORKER__RESOURCES{suffix}"
    real = dask.config.collect_env({name: value})["distributed"]["worker"]["resources"]
    assert shape_of(env=[{"name": name, "value": value}])[3] == real
