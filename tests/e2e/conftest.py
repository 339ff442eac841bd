"""One sandbox and one adapter for the whole run, and a namespace for each test."""

import contextlib
import re
import uuid

import pytest

from tests.e2e.support import manifests
from tests.e2e.support.cluster import Adapter, Sandbox
from tests.e2e.support.journal import Journal
from tests.e2e.support.stage import Stage

HPA_PERIOD = 1


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(hpa_period=HPA_PERIOD) as running:
        yield running


@pytest.fixture(scope="session")
def adapter(sandbox):
    """One replica. A test that stops it or changes the chart's values puts things back."""
    installed = Adapter(sandbox)
    installed.install()
    installed.start()
    return installed


@pytest.fixture
def namespace(sandbox, request):
    sandbox.check()
    words = re.sub(r"[^a-z0-9]+", "-", request.node.name.lower().removeprefix("test_"))
    name = f"{words[:24].strip('-')}-{uuid.uuid4().hex[:5]}"
    sandbox.create_namespace(name)
    yield name
    sandbox.delete_namespace(name)


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path)


@pytest.fixture
def connect(sandbox, namespace):
    """`connect()` waits for the namespace's scheduler and gives a Dask client, closed after the test."""
    from distributed import Client

    with contextlib.ExitStack() as clients:

        def connect(service=manifests.SCHEDULER):
            address = sandbox.service_address(namespace, service)
            return clients.enter_context(Client(address, timeout=60, set_as_default=False))

        yield connect


@pytest.fixture
def stage(sandbox, adapter, namespace, journal, connect):
    return Stage(sandbox, adapter, namespace, journal, connect)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """The sandbox's folder goes with it, so a failure's report carries the logs that matter."""
    report = yield
    fixtures = getattr(item, "funcargs", {})
    if report.failed and call.when == "call":
        logs = {}
        if "adapter" in fixtures:
            logs |= {r.process.log.stem: r.process.output() for r in fixtures["adapter"].replicas}
        if "sandbox" in fixtures and "namespace" in fixtures:
            logs |= {pod.name: pod.output() for pod in fixtures["sandbox"].node.pods(fixtures["namespace"])}
        for name, text in logs.items():
            report.sections.append((f"log of {name}", "\n".join(text.splitlines()[-30:])))
    return report
