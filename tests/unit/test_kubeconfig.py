"""Kubeconfigs are read as kubectl reads them. Connecting sends nothing, so no server is needed."""

import base64
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta

import pytest

from dask_hpa.kube import credentials
from dask_hpa.kube.client import KubeError, connect
from dask_hpa.server.api import pki

SERVERS = {"a": "https://127.0.0.1:1", "b": "https://127.0.0.1:2", "pod": "https://127.0.0.1:3"}
AUTHORITY = pki.issue("localhost", datetime.now(UTC), timedelta(days=1)).authority


@pytest.fixture(autouse=True)
def nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "POD_NAMESPACE", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path / "account")


@pytest.fixture
def in_pod(nowhere, monkeypatch):
    credentials.SERVICE_ACCOUNT.mkdir()
    for name, content in {"token": b"token", "namespace": b"ns-pod\n", "ca.crt": AUTHORITY}.items():
        (credentials.SERVICE_ACCOUNT / name).write_bytes(content)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "3")


@pytest.fixture
def write(tmp_path):
    def write(names="ab", current="a", file="config", user=None, cluster=None, context=None):
        config = {
            "clusters": [{"name": n, "cluster": {"server": SERVERS[n], **(cluster or {})}} for n in names],
            "users": [{"name": n, "user": user or {"token": n}} for n in names],
            "contexts": [
                {"name": n, "context": {"cluster": n, "user": n, "namespace": f"ns-{n}", **(context or {})}}
                for n in names
            ],
        }
        if current is not None:
            config["current-context"] = current
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(json.dumps(config))
        return str(tmp_path / file)

    return write


async def chosen(file=None, context=None):
    async with connect(file, context) as kube:
        return str(kube._session.base_url), kube.namespace


async def refusal(file=None, context=None):
    with pytest.raises(KubeError) as caught:
        await chosen(file, context)
    return str(caught.value)


def plugin(command, *args, **more):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": command, "args": args, **more}}


@pytest.mark.parametrize("current", ["a", "", None, "deleted"])
async def test_a_named_context_brings_its_own_namespace(write, current):
    assert await chosen(write(current=current), "b") == (SERVERS["b"], "ns-b")


@pytest.mark.parametrize("current", ["", None])
async def test_no_context_is_guessed(write, current):
    assert "no current context" in await refusal(write(current=current))


async def test_the_current_context_may_be_in_a_later_file(write, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    files = ["", str(tmp_path / "absent"), str(tmp_path / "empty"), write("a", "", "1"), write("b", "b", "2")]
    monkeypatch.setenv("KUBECONFIG", ":".join(files))
    assert await chosen() == (SERVERS["b"], "ns-b")


async def test_the_first_file_to_define_a_name_wins(write, monkeypatch):
    later = write(current="b", file="2", cluster={"server": SERVERS["b"]}, context={"namespace": "later"})
    monkeypatch.setenv("KUBECONFIG", f"{write()}:{later}")
    assert await chosen() == (SERVERS["a"], "ns-a")


async def test_an_empty_variable_means_the_default_file(write, monkeypatch):
    write(file=".kube/config")
    monkeypatch.setenv("KUBECONFIG", "")
    assert await chosen() == (SERVERS["a"], "ns-a")


async def test_a_path_is_relative_to_its_file_and_not_to_the_working_directory(write, tmp_path, monkeypatch):
    file = write(file="folder/config", cluster={"certificate-authority": "ca.crt"})
    (tmp_path / "folder/ca.crt").write_bytes(AUTHORITY)
    (tmp_path / "ca.crt").write_text("something else")
    monkeypatch.chdir(tmp_path)
    assert await chosen(file) == (SERVERS["a"], "ns-a")


@pytest.mark.parametrize(
    "change", [{"context": {"user": ""}}, {"user": {"token": "a", "exec": None, "username": ""}}]
)
async def test_empty_fields_are_absent_ones(write, change):
    assert await chosen(write(**change)) == (SERVERS["a"], "ns-a")


async def test_a_pod_works_in_its_own_namespace(in_pod, write, monkeypatch):
    assert await chosen() == (SERVERS["pod"], "ns-pod")
    assert await chosen(write(context={"namespace": ""})) == (SERVERS["a"], "ns-pod")
    assert await chosen(write(context={"namespace": "default"})) == (SERVERS["a"], "default")
    assert await chosen(write(context={"cluster": ""})) == (SERVERS["pod"], "ns-a")
    monkeypatch.setenv("POD_NAMESPACE", "told")
    assert await chosen() == (SERVERS["pod"], "told")


async def test_a_pods_account_does_not_stand_in_for_what_was_asked(in_pod, tmp_path):
    assert "no context b" in await refusal(context="b")
    assert "does not exist" in await refusal(str(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        (plugin("sh", "-c", "echo session expired >&2; exit 3"), "sh exited with 3 (session expired)"),
        (plugin("/absent/plugin", installHint="Get it\nfrom us"), "Get it from us"),
        (plugin("echo", "[]"), "printed no token"),
        (plugin("echo", '{"status": null}'), "printed no token"),
        (plugin("echo", '{"status": {}}'), "printed no token"),
        ({"tokenFile": "absent"}, "token file"),
        ({"token": "secret\nsecret"}, "one line"),
        ({"client-certificate": "absent", "client-key": "absent"}, "client-certificate"),
        ({"auth-provider": {"name": "gcp"}}, "auth-provider gcp"),
    ],
)
async def test_unusable_credentials_name_the_context_and_the_cause(write, user, cause):
    message = await refusal(write(user=user))
    assert "context a" in message and cause in message and "secret" not in message


@pytest.mark.parametrize("text", ["token: secret: [", "[secret]", "contexts: secret", "users: [secret]"])
async def test_a_broken_file_is_named_and_not_quoted(tmp_path, text):
    (file := tmp_path / "config").write_text(text)
    message = await refusal(str(file))
    assert str(file) in message and "secret" not in message


async def test_a_refused_key_leaves_no_copy_behind(write, tmp_path, monkeypatch):
    junk = base64.b64encode(b"junk").decode()
    (copies := tmp_path / "copies").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(copies))
    await refusal(write(user={"client-certificate-data": junk, "client-key-data": junk}))
    assert not list(copies.iterdir())


def issuing(token, before="", **status):
    """A plugin's script. The shell expands `token`."""
    reply = json.dumps({"status": {"token": "%s", **status}})
    return f"{before}\nprintf '{reply}' \"{token}\""


@contextlib.contextmanager
def program(file, **streams):
    """Reads the credentials, renews them as it would a minute later, and prints the token."""
    code = (
        "import asyncio, sys; from dask_hpa.kube.credentials import load\n"
        "async def main(): print((await (await load(sys.argv[1], None)).renewed()).user.token)\n"
        "asyncio.run(main())"
    )
    with subprocess.Popen([sys.executable, "-c", code, file], stdout=subprocess.PIPE, **streams) as running:
        try:
            yield running
        finally:
            running.kill()


@pytest.fixture
def terminal():
    ends = os.openpty()
    yield ends
    for end in ends:
        os.close(end)


@pytest.mark.timeout(60)
def test_a_plugin_asks_at_the_terminal_and_only_once(write, terminal):
    ours, theirs = terminal
    ask = """echo "$KUBERNETES_EXEC_INFO" | grep -q '"interactive": true' && printf Code: >&2 && read code"""
    with program(
        write(user=plugin("sh", "-c", issuing("$code", ask))), stdin=theirs, stderr=theirs
    ) as running:
        assert os.read(ours, 100) == b"Code:"
        os.write(ours, b"123456\n")
        assert running.stdout.read() == b"123456\n"


@pytest.mark.timeout(60)
def test_with_no_terminal_a_link_shows_while_the_plugin_waits_and_piped_input_is_left(write, tmp_path):
    wait = f"read stolen; echo Open this link >&2; until [ -e {tmp_path}/opened ]; do sleep 0.05; done"
    file = write(
        user=plugin("sh", "-c", issuing("token$stolen", wait, expirationTimestamp="2999-01-01T00:00:00Z"))
    )
    with program(file, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        running.stdin.write(b"a manifest\n")
        running.stdin.flush()
        assert running.stderr.readline() == b"Open this link\n"
        (tmp_path / "opened").touch()
        assert running.stdout.read() == b"token\n"


@pytest.mark.timeout(60)
def test_the_interactive_mode_is_obeyed(write, terminal):
    never = plugin("sh", "-c", issuing("$([ -t 0 ] && echo terminal || echo none)"), interactiveMode="Never")
    with program(write(user=never), stdin=terminal[1]) as running:
        assert running.stdout.read() == b"none\n"
    always = plugin("true", interactiveMode="Always")
    with program(write(user=always), stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as running:
        assert b"plugin true needs a terminal" in running.stderr.read()


@pytest.mark.parametrize(
    ("minutes", "refused", "kept"), [(60, False, True), (60, True, False), (1, False, False)]
)
async def test_a_plugins_token_is_kept_until_it_nears_its_end_or_is_refused(write, minutes, refused, kept):
    expiry = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
    first = await credentials.load(
        write(user=plugin("sh", "-c", issuing("$$", expirationTimestamp=expiry))), None
    )
    assert ((await first.renewed(refused=refused)).user.token == first.user.token) is kept
