"""The stand-in node must treat pods as a kubelet does, or the other tests prove nothing."""

import os
import signal
import subprocess
import sys
import textwrap
import urllib.request

import psutil
import pytest

from dask_hpa.sandbox import tools
from dask_hpa.sandbox.addresses import Addresses
from dask_hpa.sandbox.node import START_DELAY
from dask_hpa.sandbox.node.launch import Launch, Waiting
from tests.e2e.support import SandboxError, alive, manifests, pods, wait_for, worker_names
from tests.e2e.support.launch import DEAD_REGISTRY


def pod(name, script, container=None, annotations=None, **spec):
    box = {"name": "main", "image": "python", "command": ["sh", "-c", script], **(container or {})}
    meta = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": {"containers": [box], **spec}}


def status(sandbox, namespace, name):
    return sandbox.get("pod", name, namespace)["status"]


def container_status(sandbox, namespace, name):
    return status(sandbox, namespace, name).get("containerStatuses", [{"state": {}}])[0]


def running(sandbox, namespace, name, saying=""):
    wait_for(lambda: status(sandbox, namespace, name)["phase"] != "Pending", f"{name} to start")
    found = sandbox.node.pod(namespace, name)
    wait_for(lambda: saying in found.output(), f"{name} to say {saying!r}")
    return found


def test_a_container_gets_its_variables_and_files(sandbox, namespace):
    meta = {"apiVersion": "v1", "metadata": {"name": "settings"}}
    container = {
        "envFrom": [{"prefix": "ALL_", "configMapRef": {"name": "settings"}}],
        "env": [
            {"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {
                "name": "MIB",
                "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}},
            },
            {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "settings", "key": "word"}}},
            {
                "name": "ABSENT",
                "valueFrom": {"configMapKeyRef": {"name": "no", "key": "x", "optional": True}},
            },
            {"name": "BOTH", "value": "$(NAME)+$(WORD)+$(UNSET)+$$(NAME)"},
        ],
        "resources": {"limits": {"memory": "2Gi", "nvidia.com/gpu": 1}},
        "volumeMounts": [{"name": "files", "mountPath": "/opt/files"}],
    }
    script = 'echo "$ALL_colour $MIB ${ABSENT-none} $BOTH"; cat /opt/files/colour'
    volumes = [{"name": "files", "configMap": {"name": "settings"}}]
    objects = [
        pod("reader", script, container, volumes=volumes, restartPolicy="Never"),
        {**meta, "kind": "ConfigMap", "data": {"colour": "teal"}},
        {**meta, "kind": "Secret", "stringData": {"word": "hush"}},
    ]
    sandbox.apply(objects, namespace)
    wait_for(lambda: status(sandbox, namespace, "reader")["phase"] == "Succeeded", "the pod to succeed")
    assert (
        sandbox.node.pod(namespace, "reader").output() == "teal 2048 none reader+hush+$(UNSET)+$(NAME)\nteal"
    )


def test_pods_that_cannot_start_stay_pending_and_say_why(sandbox, namespace):
    needy = {"envFrom": [{"secretRef": {"name": "missing"}}]}
    objects = [
        pod("slow", "true", annotations={START_DELAY: "3600"}),
        pod("unpullable", "true", {"image": f"{DEAD_REGISTRY}dask"}),
        pod("needy", "true", needy),
    ]
    sandbox.apply(objects, namespace)
    expected = {
        "slow": "ContainerCreating",
        "unpullable": "ImagePullBackOff",
        "needy": "CreateContainerConfigError",
    }

    def reasons():
        states = {name: container_status(sandbox, namespace, name)["state"] for name in expected}
        return {name: state.get("waiting", {}).get("reason") for name, state in states.items()}

    wait_for(lambda: reasons() == expected, "each pod's reason")
    assert {status(sandbox, namespace, name)["phase"] for name in expected} == {"Pending"}
    sandbox.delete("pod", "slow", namespace)
    wait_for(lambda: not sandbox.find("pod", "slow", namespace), "the pending pod to go")


@pytest.mark.parametrize(
    ("container", "words"),
    [
        ({"envFrom": [{"secretRef": {"name": "any"}}]}, "envFrom"),
        ({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {}}}]}, "secretKeyRef"),
        (
            {"env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]},
            "spec.nodeName",
        ),
        ({"volumeMounts": [{"name": "keys", "mountPath": "/keys"}]}, "a Secret's volume"),
    ],
)
async def test_the_demos_node_says_what_it_cannot_provide(tmp_path, container, words):
    manifest = pod("app", "true", container, volumes=[{"name": "keys", "secret": {"secretName": "any"}}])
    manifest["metadata"] |= {"namespace": "default", "uid": "1"}
    launch = Launch(None, None, None, manifest, manifest["spec"]["containers"][0], tmp_path, "127.0.0.1")
    with pytest.raises(Waiting, match=words):
        await launch.prepare()


def test_readiness_follows_the_probe_and_a_crash_restarts(sandbox, namespace, tmp_path):
    flag = tmp_path / "ready"
    probe = {"exec": {"command": ["test", "-e", str(flag)]}, "periodSeconds": 1, "failureThreshold": 1}
    sandbox.apply(
        pod("app", "exec sleep 3600", {"readinessProbe": probe | {"timeoutSeconds": 30}}), namespace
    )
    app = running(sandbox, namespace, "app")
    assert not container_status(sandbox, namespace, "app")["ready"]
    flag.touch()
    wait_for(lambda: container_status(sandbox, namespace, "app")["ready"], "readiness")
    flag.unlink()
    wait_for(lambda: not container_status(sandbox, namespace, "app")["ready"], "readiness to end")
    app.signal(signal.SIGKILL)
    wait_for(lambda: container_status(sandbox, namespace, "app")["restartCount"] == 1, "a restart")
    assert container_status(sandbox, namespace, "app")["lastState"]["terminated"]["exitCode"] == 137


def test_sigterm_waits_for_the_hook(sandbox, namespace, tmp_path):
    hook = ["sh", "-c", f"echo hook; until test -e {tmp_path}/go; do sleep 0.1; done; echo done"]
    script = "trap 'echo term; exit' TERM; echo up; while true; do sleep 0.1; done"
    lifecycle = {"lifecycle": {"preStop": {"exec": {"command": hook}}}}
    sandbox.apply(pod("app", script, lifecycle, terminationGracePeriodSeconds=600), namespace)
    app = running(sandbox, namespace, "app", saying="up")
    sandbox.delete("pod", "app", namespace)
    wait_for(lambda: "hook" in app.output(), "the hook")
    assert sandbox.find("pod", "app", namespace)
    (tmp_path / "go").touch()
    wait_for(lambda: not sandbox.find("pod", "app", namespace), "the pod to go")
    assert app.output().split() == ["up", "hook", "done", "term"]


def test_the_grace_period_ends_a_stubborn_pod_and_its_children(sandbox, namespace):
    lifecycle = {"lifecycle": {"preStop": {"exec": {"command": ["sleep", "3600"]}}}}
    script = "trap '' TERM; sleep 3600 & echo $! up; wait"
    sandbox.apply(pod("app", script, lifecycle, terminationGracePeriodSeconds=1), namespace)
    app = running(sandbox, namespace, "app", saying="up")
    child = psutil.Process(int(app.output().split()[0]))
    sandbox.delete("pod", "app", namespace)
    wait_for(lambda: not sandbox.find("pod", "app", namespace), "the pod to go")
    wait_for(lambda: not alive(child), "its child to die")
    assert app.ended_at - app.deleted_at >= 1


def test_two_schedulers_share_a_port_and_workers_have_their_pods_addresses(sandbox, namespace, connect):
    objects = manifests.scheduler("one", probe=False) + manifests.scheduler("two", probe=False)
    objects += manifests.workers(scheduler=f"two.{namespace}.svc.cluster.local", labelled=False, drain=False)
    sandbox.apply(objects, namespace)
    one, two = connect("one"), connect("two")
    wait_for(lambda: worker_names(two), "the worker to join")
    ((name, worker),) = pods(sandbox, namespace, "workers").items()
    (joined,) = two.scheduler_info()["workers"].values()
    assert (joined["name"], joined["host"]) == (name, worker["status"]["podIP"])
    assert two.submit(os.getenv, "HOSTNAME").result(60) == name
    assert not worker_names(one)
    (scheduler,) = pods(sandbox, namespace, "one").values()
    assert one.scheduler_info()["address"] == f"tcp://{scheduler['status']['podIP']}:8786"


def test_a_service_on_a_privileged_port_leads_pods_and_this_process_to_its_pod(sandbox, namespace):
    server = {
        "name": "web",
        "image": "python",
        "args": ["python", "-m", "http.server", "18080", "--bind", "0.0.0.0"],
        "ports": [{"name": "http", "containerPort": 18080}],
        "readinessProbe": {"tcpSocket": {"port": "http"}},
    }
    spec = {"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": "http"}]}
    service = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec}
    sandbox.apply([manifests.deployment("web", server), service], namespace)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(f"http://{sandbox.service_address(namespace, 'web')}").status == 200
    with sandbox.service_names():
        assert direct.open(f"http://web.{namespace}.svc").status == 200

    script = """python -c 'import urllib.request as u; print(u.urlopen("http://web").status)'"""
    sandbox.apply(pod("visitor", script, restartPolicy="Never"), namespace)
    visitor = running(sandbox, namespace, "visitor", saying="200")
    (name,) = pods(sandbox, namespace, "web")
    assert visitor.ip in sandbox.node.pod(namespace, name).output()


def test_no_program_gets_an_event_loop_that_would_ask_the_machines_own_dns(sandbox):
    process = sandbox.spawn("event-loop", [sys.executable, "-c", "import uvloop"])
    wait_for(lambda: process.poll() is not None, "the program to end")
    assert "ModuleNotFoundError" in process.output()


def test_users_and_service_accounts_have_only_the_rights_given(sandbox, namespace):
    user = sandbox.user_kubeconfig("ada", namespace=namespace)
    account = sandbox.service_account_kubeconfig(namespace, "default")
    for kubeconfig in (user, account):
        with pytest.raises(SandboxError, match="Forbidden"):
            sandbox.kubectl("get", "pods", kubeconfig=kubeconfig)


def test_sandboxes_never_share_addresses(sandbox):
    other = Addresses()
    try:
        assert other.prefix != sandbox.addresses.prefix
    finally:
        other.close()


def test_nothing_outlives_an_owner_that_is_killed(tmp_path):
    folder = tmp_path / "sandbox"
    folder.mkdir()
    script = """
        import pathlib, sys
        from dask_hpa.sandbox.processes import Processes
        folder = pathlib.Path(sys.argv[1])
        processes = Processes(folder)
        processes.start(["sh", "-c", "sleep 3600 & echo up; wait"], folder / "log")
        sys.stdin.read()
    """
    command = [sys.executable, "-c", textwrap.dedent(script), folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as owner:
        wait_for(lambda: (folder / "log").exists() and (folder / "log").read_text(), "the child")
        family = psutil.Process(owner.pid).children(recursive=True)
        os.killpg(owner.pid, signal.SIGKILL)
    assert len(family) == 3  # The janitor, the shell and its child.
    wait_for(lambda: not any(map(alive, family)), "all of them to end")
    assert not folder.exists()


def test_an_interrupted_download_is_fetched_again_and_a_complete_one_is_not(tmp_path, monkeypatch):
    attempts = []

    async def install(package, prefix):
        attempts.append(sorted(path.name for path in prefix.glob("*")))
        (prefix / "bin").mkdir(parents=True)
        if len(attempts) == 1:
            raise OSError("connection reset")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(tools, "_install", install)
    with pytest.raises(SandboxError, match=r"can't fetch kubernetes-helm.*connection reset"):
        tools.tool("helm")
    assert tools.tool("helm") == tools.tool("helm")
    assert attempts == [[], []]
