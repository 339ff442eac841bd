"""The faults run on the fixtures of the end-to-end tests."""

import pytest

from tests.e2e.conftest import *  # noqa: F403
from tests.faults.support.job import Job
from tests.faults.support.replicas import Replicas


@pytest.fixture(scope="module")
def one_replica_afterwards(adapter):
    yield
    for replica in adapter.replicas[1:]:
        adapter.stop(replica)


@pytest.fixture
def pair(adapter, one_replica_afterwards):
    """Two replicas of the adapter, one of which leads."""
    replicas = Replicas(adapter)
    replicas.fill()
    replicas.leader()
    yield replicas
    try:
        replicas.check()
    finally:
        if replicas.altered:
            for replica in replicas:
                adapter.stop(replica)
        if not adapter.replicas:
            adapter.start()


@pytest.fixture
def job(pair, stage, capsys):
    running = Job(stage)
    yield running
    with capsys.disabled():
        print(
            "".join(f" {what} in {seconds:.0f} s" for what, seconds in sorted(running.waits.items())), end=""
        )
