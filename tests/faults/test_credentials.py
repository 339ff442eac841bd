"""Tokens and certificates are replaced under running replicas."""

import base64
import sys
from datetime import UTC, datetime, timedelta

import pytest

from dask_hpa.sandbox.adapter import NAMESPACE, RELEASE
from dask_hpa.sandbox.control_plane import FRONT_PROXY_NAME
from dask_hpa.sandbox.pki import Authority
from dask_hpa.sandbox.rest import Rest
from dask_hpa.server.api import pki
from tests.e2e.support import wait_for
from tests.faults.support.tls import HOST, SECRET, status_line, stored

# The real overlap would make a rotation last five minutes.
HURRIED = "import dask_hpa.cli, dask_hpa.server.api.certificates as c; c.OVERLAP = 4; dask_hpa.cli.main()"


@pytest.fixture
def bound_token(sandbox, pair, tmp_path):
    """The replicas' token is bound to a Secret, and is void without it."""
    sandbox.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "anchor"}}, NAMESPACE)
    spec = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "anchor"}}
    account = sandbox.url("serviceaccounts", NAMESPACE, RELEASE)
    token = sandbox.rest.call("POST", f"{account}/token", {"spec": spec})["status"]["token"]
    file = sandbox.control_plane.write_kubeconfig(tmp_path / "bound", token, NAMESPACE)
    pair.roll(f"--kubeconfig={file}")
    return token, file


def test_the_token_is_replaced_and_the_old_one_revoked(bound_token, job, sandbox):
    (token, file), plane = bound_token, sandbox.control_plane
    old = Rest(sandbox.addresses.node, plane.port, plane.authority.certificate, token)
    assert old.answers("/api")
    sandbox.service_account_kubeconfig(NAMESPACE, RELEASE).replace(file)
    sandbox.delete("secret", "anchor", NAMESPACE)
    wait_for(lambda: not old.answers("/api"), "the old token to be refused")
    job.finish()


@pytest.fixture
def hurried(pair):
    pair.roll(command=[sys.executable, "-c", HURRIED])


def test_the_serving_certificate_is_replaced_and_then_renewed(hurried, job, pair, sandbox):
    first, due = stored(sandbox, "ca.crt"), pki.issue(HOST, datetime.now(UTC), timedelta(days=30))
    files = {"ca.crt": due.authority, "tls.crt": due.certificate, "tls.key": due.key}
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    sandbox.patch("secret", SECRET, NAMESPACE, {"data": data})
    wait_for(lambda: due.authority not in stored(sandbox, "ca.crt"), "the renewal to end")
    for replica in pair:
        assert status_line(replica, stored(sandbox, "ca.crt"))
        assert not status_line(replica, first + due.authority)
    job.finish()


def test_the_front_proxy_gets_a_new_authority(job, pair, sandbox, tmp_path):
    plane, ours = sandbox.control_plane, stored(sandbox, "ca.crt")
    old = plane.front_proxy_client
    assert all(status_line(replica, ours, old).endswith("200") for replica in pair)
    plane.front_proxy_authority = Authority(tmp_path, "next-front-proxy-ca")
    plane.front_proxy_client = plane.front_proxy_authority.issue(FRONT_PROXY_NAME)
    sandbox.stop_api_server()
    plane.start_api_server()
    # The API server only ever adds authorities, so withdrawing the old one is the administrator's job.
    only_new = {"requestheader-client-ca-file": plane.front_proxy_authority.certificate.read_text()}
    sandbox.patch("configmap", "extension-apiserver-authentication", "kube-system", {"data": only_new})
    job.finish()
    assert not any(status_line(replica, ours, old) for replica in pair)
