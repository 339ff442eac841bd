"""What the sandbox can't show: the image, under a real kubelet and the restricted Pod Security level."""

import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from pytest_kind import KindCluster

from dask_hpa.sandbox.tools import tool
from dask_hpa.sandbox.waiting import wait_for

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
DASK_IMAGE = f"FROM python:3.11-slim\nRUN pip install distributed=={version('distributed')}\n"
JOB = """
import os, time
from distributed import Client

def task(number):
    time.sleep(3)
    return number, os.environ["HOSTNAME"]

with Client("tcp://localhost:8786") as client:
    numbers, pods = zip(*client.gather(client.map(task, range(60))))
print(sum(numbers), len(set(pods)))
"""


@pytest.fixture
def cluster():
    if not shutil.which("docker"):
        pytest.skip("kind needs Docker, and there is no `docker` on PATH")
    engine = subprocess.run(["docker", "info"], capture_output=True, text=True, timeout=60)
    if engine.returncode:
        pytest.skip(f"kind needs a Docker engine, and none answers: {engine.stderr.strip()}")
    installed = shutil.which("kind")
    kind = KindCluster(
        f"dask-hpa-{os.getpid()}", kind_path=installed and Path(installed), kubectl_path=tool("kubectl")
    )
    kind.create()
    yield kind
    kind.delete()


@pytest.mark.timeout(1500)
def test_the_image_scales_a_job_up_and_back_to_zero(cluster):
    def run(*command, stdin=None):
        env = os.environ | {"KUBECONFIG": str(cluster.kubeconfig_path.absolute())}
        subprocess.run(command, input=stdin, text=True, env=env, cwd=ROOT, check=True)

    run("docker", "build", "--tag=dask-hpa:kind", ".")
    run("docker", "build", "--tag=dask:kind", "-", stdin=DASK_IMAGE)
    cluster.load_docker_image("dask-hpa:kind")
    cluster.load_docker_image("dask:kind")

    cluster.kubectl("apply", "-f", str(ROOT / "deploy/manifests/namespace.yaml"))
    chart = ("dask-hpa", "deploy/helm/dask-hpa", "--namespace=dask-hpa", "--set=image.tag=kind")
    run(tool("helm"), "install", *chart, "--wait")
    cluster.kubectl(
        "wait", "--for=condition=Available", "apiservice/v1beta2.custom.metrics.k8s.io", "--timeout=2m"
    )

    cluster.kubectl("apply", "-f", str(HERE / "cluster.yaml"))
    cluster.kubectl("rollout", "status", "deployment/scheduler", "--timeout=3m")
    limits = ("--scheduler=scheduler", "--min=0", "--max=3", "--scale-down-window=15")
    run(
        sys.executable,
        "-m",
        "dask_hpa",
        "attach",
        "deployment/workers",
        *limits,
        "--probe",
        "--apply",
        "--force",
    )
    cluster.kubectl("rollout", "status", "deployment/scheduler", "--timeout=3m")
    wait_for(
        lambda: len(cluster.kubectl("get", "pods", "-l", "app=scheduler", "-o", "name").split()) == 1,
        "one scheduler",
    )

    total, pods = cluster.kubectl("exec", "deployment/scheduler", "--", "python", "-c", JOB).split()
    assert int(total) == sum(range(60))
    assert int(pods) > 1
    wait_for(
        lambda: not cluster.kubectl("get", "pods", "-l", "app=workers", "-o", "name"), "no workers", 300, 2
    )

    run(tool("helm"), "uninstall", "dask-hpa", "--namespace=dask-hpa", "--wait")
    assert "custom.metrics.k8s.io" not in cluster.kubectl("get", "apiservices")
