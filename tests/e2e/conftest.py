"""One sandbox for the whole run, and a namespace for each test."""

import re
import uuid

import pytest

from dask_hpa.sandbox.cluster import Sandbox

HPA_PERIOD = 1.0


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(hpa_period=HPA_PERIOD) as running:
        yield running


@pytest.fixture
def namespace(sandbox, request):
    words = re.sub(r"[^a-z0-9]+", "-", request.node.name.lower().removeprefix("test_"))
    name = f"{words[:24].strip('-')}-{uuid.uuid4().hex[:5]}"
    sandbox.create_namespace(name)
    yield name
    sandbox.delete_namespace(name)
