"""The API server goes away, falls silent or refuses."""

import contextlib
import json

import pytest

from tests.e2e.support import holds, wait_for
from tests.faults.support.job import WINDOW
from tests.faults.support.relay import Relay
from tests.faults.support.replicas import answers
from tests.faults.support.throttle import throttled
from tests.faults.support.tls import status_line, stored


def test_a_restart_that_expires_every_watch(job, pair, sandbox, namespace):
    pods = sandbox.url("pods", namespace)
    version = sandbox.rest.call("GET", pods)["metadata"]["resourceVersion"]
    sandbox.patch("namespace", namespace, None, {"metadata": {"labels": {"later": "write"}}})
    sandbox.stop_api_server()
    try:
        job.ask_for_more()
        wait_for(lambda: not pair.leaders(), "the leader to stand down")
    finally:
        sandbox.control_plane.start_api_server()
    job.finish()
    refusal = sandbox.rest.call("GET", f"{pods}?watch=true&timeoutSeconds=1&resourceVersion={version}")
    assert refusal["object"]["code"] == 410, "no watch could have resumed from before the restart"


@pytest.fixture
def relay(sandbox, adapter, pair, tmp_path):
    with contextlib.closing(Relay(sandbox, (sandbox.addresses.node, sandbox.control_plane.port))) as relay:
        config = json.loads(adapter.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = "https://{}:{}".format(*relay.address)
        (tmp_path / "relayed").write_text(json.dumps(config))
        pair.roll(f"--kubeconfig={tmp_path / 'relayed'}")
        yield relay


def test_watches_that_hang_while_the_group_grows(relay, job, pair):
    """The new pod is out of sight, so its worker could pass for an unmapped one that makes it needless."""
    pair.leader()
    relay.silence()
    job.finish()
    for replica in pair:
        wait_for(
            lambda r=replica: "watch of /api/v1/pods failed" in r.process.output(), "the hang to be logged"
        )


def test_too_many_requests(job, pair, sandbox, stage):
    with throttled(sandbox):
        wait_for(lambda: all(answers(replica, 429) for replica in pair), "both replicas to be refused")
        wait_for(lambda: not pair.leaders(), "the leader to stand down")
        wait_for(lambda: not job.hpa_is_active(), "the HPA to see the error")
        job.ask_for_more()
        holds(lambda: stage.replicas() == 2, "the size outlasts the HPA's window", WINDOW + 1)
        caller = stored(sandbox, "ca.crt"), sandbox.control_plane.front_proxy_client
        for replica in pair:
            assert status_line(replica, *caller).endswith("200"), "the API server's discovery needs no review"
            assert status_line(replica, *caller, user="someone").endswith("503")
    job.finish()
