"""The chart with our image, and a namespace for each test. `make test-kubelet` starts the cluster."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client

from dask_hpa.sandbox.waiting import wait_for
from tests.e2e.support import manifests

CHART = Path(__file__).parents[2] / "deploy/helm/dask-hpa"
WORKER = "dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 600MiB --no-dashboard"


def run(*words, stdin=""):
    return subprocess.run(words, input=stdin, text=True, check=True, stdout=subprocess.PIPE).stdout


@pytest.fixture(scope="session")
def chart():
    if "RIG" not in os.environ:
        pytest.skip("run `make test-kubelet`, which starts the cluster")
    values = "image.repository=localhost/dask-hpa,image.tag=rig,image.pullPolicy=Never,hpaPeriod=5"
    run(
        "helm",
        "install",
        "dask-hpa",
        CHART,
        "-n",
        "dask-hpa",
        "--create-namespace",
        "--wait",
        "--set",
        values,
    )


class Tenant:
    def __init__(self, namespace):
        self.namespace, self.client = namespace, None
        run("kubectl", "create", "namespace", namespace)
        ports = [{"name": "comm", "port": 8786}, {"name": "http", "port": 8787}]
        service = {
            "metadata": {"name": "scheduler"},
            "spec": {"selector": {"app": "scheduler"}, "ports": ports},
        }
        self.kubectl("apply", "-f-", stdin=json.dumps({"apiVersion": "v1", "kind": "Service"} | service))
        self.deploy("scheduler", {"args": ["dask", "scheduler", "--host", "0.0.0.0"]})

    def kubectl(self, *words, stdin=""):
        return run("kubectl", "-n", self.namespace, *words, stdin=stdin)

    def command(self, line):
        words = [sys.executable, "-m", "dask_hpa", *line.split(), "-n", self.namespace]
        return subprocess.run(words, text=True, capture_output=True)

    def deploy(self, name, container, image="dask", **pod):
        container = {"name": name, "image": f"localhost/{image}:rig", "imagePullPolicy": "Never", **container}
        deployment = manifests.deployment(name, container, replicas=0)
        deployment["spec"]["template"]["spec"] |= pod
        self.kubectl("apply", "-f-", stdin=json.dumps(deployment))

    def group(self, name, container, flags="--min 1 --max 2", image="dask", **pod):
        self.deploy(name, container, image, **pod)
        done = self.command(
            f"attach {name} --scheduler scheduler --scale-down-window 20 --probe --apply {flags}"
        )
        assert done.returncode == 0, done.stderr

    def connect(self):
        self.kubectl("scale", "deployment/scheduler", "--replicas=1")
        address = self.kubectl("get", "service/scheduler", "-o", "jsonpath={.spec.clusterIP}")
        self.client = Client(f"{address}:8786", timeout=300, set_as_default=False)
        return self.client

    def pods(self, group="workers"):
        listed = json.loads(self.kubectl("get", "pods", "-l", f"app={group}", "-o", "json"))["items"]
        return {pod["metadata"]["name"]: pod["status"] for pod in listed}

    def running(self, group="workers"):
        def found():
            return [name for name, status in self.pods(group).items() if status["phase"] == "Running"]

        return wait_for(found, f"a running pod of {group}", timeout=200)[0]

    def status(self, group="workers"):
        return json.loads(self.command(f"explain {group} -o json").stdout)

    def reason(self, cause, group="workers"):
        def found():
            return [reason for reason in self.status(group)["reasons"] if reason["cause"] == cause]

        return wait_for(found, cause, timeout=200)[0]


@pytest.fixture
def tenant(chart, request):
    made = Tenant(re.sub(r"[^a-z0-9]+", "-", request.node.name.removeprefix("test_"))[-40:].strip("-"))
    yield made
    if made.client:
        made.client.close()
    print(made.kubectl("get", "events", "--field-selector", "type=Warning"))
    made.kubectl("delete", "deployments", "--all", "--wait=false")
    made.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
