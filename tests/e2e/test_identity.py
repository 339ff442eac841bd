"""Whom the API server takes the client for, at first and after the credentials are read again."""

import base64
import contextlib
import json
from urllib.parse import urlsplit

import pytest

from dask_hpa.kube import client, credentials
from dask_hpa.kube.client import KubeError, connect, path

EXEC = "client.authentication.k8s.io/v1"


@pytest.fixture(autouse=True)
def reload_on_every_call(monkeypatch):
    monkeypatch.setattr(client, "CREDENTIALS_LIFETIME", -1)


def user_of(kubeconfig):
    return json.loads(kubeconfig.read_text())["users"][0]["user"]


@pytest.fixture
def tokens(sandbox, namespace):
    names = ("a", "b")
    sandbox.apply(
        ({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": n}} for n in names), namespace
    )
    return {name: user_of(sandbox.service_account_kubeconfig(namespace, name))["token"] for name in names}


@pytest.fixture
def write(sandbox, tmp_path):
    """A context for each user."""

    def write(current="a", server=None, **users):
        cluster = json.loads(sandbox.kubeconfig.read_text())["clusters"][0]
        cluster["cluster"]["server"] = server or sandbox.control_plane.url
        config = {
            "current-context": current,
            "clusters": [cluster],
            "users": [{"name": name, "user": user} for name, user in users.items()],
            "contexts": [{"name": n, "context": {"cluster": cluster["name"], "user": n}} for n in users],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return str(tmp_path / "config")

    return write


@pytest.fixture
def account(sandbox, tokens, tmp_path, monkeypatch):
    """As in a pod that runs as b."""
    (folder := tmp_path / "account").mkdir()
    (folder / "token").write_text(tokens["b"])
    (folder / "ca.crt").write_bytes(sandbox.control_plane.authority.certificate.read_bytes())
    server = urlsplit(sandbox.control_plane.url)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", folder)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", server.hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    return folder


@pytest.fixture
def plugin(tmp_path):
    def plugin(script):
        (tmp_path / "plugin").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "plugin").chmod(0o700)
        return {"exec": {"apiVersion": EXEC, "command": str(tmp_path / "plugin")}}

    return plugin


def issue(**status):
    return f"cat <<'END'\n{json.dumps({'apiVersion': EXEC, 'kind': 'ExecCredential', 'status': status})}\nEND"


async def identity(kube):
    review = await kube.call("POST", path("authentication.k8s.io/v1", "selfsubjectreviews"), {})
    return review["status"]["userInfo"]


async def name(kube):
    return (await identity(kube))["username"].rpartition(":")[2]


async def test_a_change_of_the_current_context_is_not_followed(write, tokens):
    users = {name: {"token": token} for name, token in tokens.items()}
    async with connect(write("a", **users)) as kube:
        write("b", **users)
        assert await name(kube) == "a"


async def test_a_token_for_another_server_is_not_sent(write, tokens, monkeypatch):
    async with connect(write(a={"token": tokens["a"]})) as kube:
        write(server="https://127.0.0.1:1", a={"token": tokens["b"]})
        with pytest.raises(KubeError, match="context a has moved"):
            await name(kube)
        monkeypatch.setattr(client, "CREDENTIALS_LIFETIME", 3600)
        assert await name(kube) == "a"


async def test_the_pods_token_does_not_replace_a_kubeconfig_that_has_gone(write, tokens, account, tmp_path):
    async with connect(write(a={"token": tokens["a"]})) as kube:
        (tmp_path / "config").unlink()
        with pytest.raises(KubeError, match="no context a"):
            await name(kube)


async def test_a_pod_keeps_to_its_account_and_follows_its_token(write, tokens, account):
    async with connect() as kube:
        write(a={"token": tokens["a"]})
        assert await name(kube) == "b"
        (account / "token").write_text(tokens["a"])
        write(a={"token": tokens["b"]})
        assert await name(kube) == "a"


async def test_a_token_file_is_sent_and_read_again(write, tokens, tmp_path):
    (tmp_path / "token").write_text(tokens["a"] + "\n")
    async with connect(write(a={"tokenFile": "token"})) as kube:
        assert await name(kube) == "a"
        (tmp_path / "token").write_text(tokens["b"])
        assert await name(kube) == "b"


async def test_impersonation(sandbox, write):
    extra = {"example.com/reason": ["one", "two"]}
    guise = {"as": "zoë", "as-uid": "7", "as-groups": ["x", "y"], "as-user-extra": extra}
    async with connect(write(a=user_of(sandbox.kubeconfig) | guise)) as kube:
        groups = ["x", "y", "system:authenticated"]
        assert await identity(kube) == {"username": "zoë", "uid": "7", "groups": groups, "extra": extra}


async def test_a_plugin_that_fails_later_is_an_error_until_it_works_again(write, tokens, plugin):
    async with connect(write(a=plugin(issue(token=tokens["a"])))) as kube:
        assert await name(kube) == "a"
        plugin("echo session expired >&2; exit 1")
        with pytest.raises(KubeError, match="session expired"):
            await name(kube)
        plugin(issue(token=tokens["b"]))
        assert await name(kube) == "b"


async def test_a_plugin_beside_the_kubeconfig_is_told_its_version_and_issues_a_certificate(
    sandbox, write, plugin
):
    pem = {k: base64.b64decode(v).decode() for k, v in user_of(sandbox.user_kubeconfig("someone")).items()}
    answer = issue(clientCertificateData=pem["client-certificate-data"], clientKeyData=pem["client-key-data"])
    user = plugin(f'echo "$KUBERNETES_EXEC_INFO" | grep -q {EXEC} || exit 1\n{answer}')
    user["exec"]["command"] = "./plugin"
    async with connect(write(a=user)) as kube:
        assert await name(kube) == "someone"


@pytest.mark.parametrize(
    ("change", "works"),
    [
        ({"tls-server-name": "another.invalid"}, False),
        ({"certificate-authority-data": None}, False),
        ({"certificate-authority-data": None, "insecure-skip-tls-verify": True}, True),
    ],
)
async def test_the_server_is_verified_as_the_kubeconfig_says(sandbox, tmp_path, change, works):
    config = json.loads(sandbox.kubeconfig.read_text())
    config["clusters"][0]["cluster"] |= change
    (tmp_path / "config").write_text(json.dumps(config))
    async with connect(str(tmp_path / "config")) as kube:
        with (
            contextlib.nullcontext() if works else pytest.raises(KubeError, match="CERTIFICATE_VERIFY_FAILED")
        ):
            assert await name(kube) == "admin"
