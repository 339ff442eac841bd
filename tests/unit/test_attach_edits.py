import copy
import json
import shutil
import subprocess

import pytest

from dask_hpa import names
from dask_hpa.attach.hook import told_grace
from dask_hpa.attach.objects import Refusal, pod_spec_of
from dask_hpa.attach.restarts import COUNTS, use_of, work_on
from dask_hpa.attach.scheduler import PRELOAD, PRELOAD_ARGV, UID_VARIABLE, add_probe, has_probe, remove_probe
from dask_hpa.attach.scripts import mount_scripts
from dask_hpa.attach.sidecars import MESHES
from dask_hpa.attach.workers import attach_workers, detach_workers
from dask_hpa.workload import has_drain, read_settings, worker_container

FLAG = f"--preload={names.PROBE_PATH}"


def deployment(container, pod=None, **spec):
    template = {"metadata": {"labels": {"app": "x"}}, "spec": {"containers": [{"name": "main", **container}]}}
    template["spec"] |= pod or {}
    spec |= {"selector": {"matchLabels": {"app": "x"}}, "template": template}
    return {"kind": "Deployment", "metadata": {"name": "x"}, "spec": spec}


def workers(pod=None, hook=None, **spec):
    lifecycle = {"lifecycle": {"preStop": hook, "postStart": {"sleep": {"seconds": 1}}}} if hook else {}
    return deployment({"args": ["dask", "worker"], **lifecycle}, pod, **spec)


def hook_of(group):
    return worker_container(pod_spec_of(group))["lifecycle"]["preStop"]["exec"]["command"]


@pytest.mark.parametrize(
    "before",
    [
        workers(),
        workers({"terminationGracePeriodSeconds": 0, "volumes": [{"name": "data", "emptyDir": {}}]}),
        workers(hook={"exec": {"command": ["sh", "-c", "echo 'bye' $HOME"]}}, strategy={"type": "Recreate"}),
        workers(hook={"sleep": {"seconds": 5}}, strategy={"rollingUpdate": {"maxUnavailable": "0%"}}),
    ],
)
def test_attach_twice_is_attach_once_and_detach_undoes_it(before):
    untouched = copy.deepcopy(before)
    after = attach_workers(before, "scheduler", scale_to_zero=True)
    assert has_drain(pod_spec_of(after))
    assert read_settings(after["metadata"]["annotations"]).scale_to_zero
    assert after["spec"]["selector"] == before["spec"]["selector"]
    assert after["spec"]["strategy"]["rollingUpdate"].get("maxUnavailable") not in (0, "0%")
    assert attach_workers(after, "scheduler", scale_to_zero=True) == after
    assert detach_workers(attach_workers(after, "other", grace=45)) == before == untouched


def test_detach_keeps_what_the_user_changed_since():
    def edited(group):
        container = worker_container(pod_spec_of(group))
        container["env"] = [*container.get("env", []), {"name": "MINE", "value": "1"}]
        container["image"] = "new"
        return group

    assert detach_workers(edited(attach_workers(workers(), "scheduler"))) == edited(workers())


@pytest.mark.parametrize("again", [False, True], ids=["at once", "after another attach"])
@pytest.mark.parametrize(
    ("edit", "left"),
    [
        ({"maxUnavailable": 3}, {"maxSurge": 2, "maxUnavailable": 3}),
        ({"maxSurge": 5}, {"maxSurge": 5, "maxUnavailable": "10%"}),
    ],
)
def test_detach_keeps_a_grace_period_and_a_strategy_that_were_changed_since(edit, left, again):
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 2, "maxUnavailable": "10%"}}
    group = attach_workers(workers({"terminationGracePeriodSeconds": 30}, strategy=strategy), "s")
    pod_spec_of(group)["terminationGracePeriodSeconds"] = 1800
    group["spec"]["strategy"]["rollingUpdate"] |= edit
    detached = detach_workers(attach_workers(group, "s") if again else group)
    assert pod_spec_of(detached)["terminationGracePeriodSeconds"] == 1800
    assert detached["spec"]["strategy"]["rollingUpdate"] == left


def test_detach_keeps_a_variable_that_the_command_uses():
    group = attach_workers(deployment({"args": ["dask", "worker", f"--name=$({names.POD_NAME_ENV})"]}), "s")
    left = worker_container(pod_spec_of(detach_workers(group)))["env"]
    assert [variable["name"] for variable in left] == [names.POD_NAME_ENV]


def test_the_grace_is_raised_once_and_then_kept():
    def told(group):
        return told_grace({"exec": {"command": hook_of(group)}})

    assert told(attach_workers(workers({"terminationGracePeriodSeconds": 30}), "s")) == 600
    assert told(attach_workers(workers({"terminationGracePeriodSeconds": 900}), "s")) == 900
    assert told(attach_workers(attach_workers(workers(), "s", grace=45), "s")) == 45


RELEASED_HOOKS = [
    ["python", names.DRAIN_PATH, "--grace", "600"],
    [
        *("sh", "-c"),
        f'began=$(date +%s); "$@"; exec python {names.DRAIN_PATH} --grace $((600 + began - $(date +%s)))',
        *("sh", "./bye"),
    ],
]


@pytest.mark.parametrize("released", RELEASED_HOOKS, ids=["alone", "chained"])
def test_a_released_hook_stays_until_another_interpreter_is_asked_for(released):
    group = workers({"terminationGracePeriodSeconds": 600}, hook={"exec": {"command": released}})
    assert hook_of(attach_workers(group, "s")) == released
    cured = attach_workers(group, "s", python="auto")
    assert "python3" in hook_of(cured)[2] and hook_of(cured)[4:] == released[4:]
    assert attach_workers(cured, "s") == cured
    assert hook_of(attach_workers(cured, "s", python="python")) == released


def test_a_command_that_is_python_itself_gets_a_hook_that_needs_no_shell():
    group = workers()
    group["spec"]["template"]["spec"]["containers"][0] |= {"command": ["/usr/bin/python3", "-m"]}
    assert hook_of(attach_workers(group, "s")) == ["/usr/bin/python3", names.DRAIN_PATH, "--grace", "600"]


def test_the_drain_is_given_the_liveness_probe_and_detach_takes_it_away():
    group = workers()
    container = group["spec"]["template"]["spec"]["containers"][0]
    container["ports"] = [{"name": "http", "containerPort": 8788}]
    container["livenessProbe"] = {"httpGet": {"port": "http", "path": "/health"}}
    attached = attach_workers(group, "s")
    (given,) = (v for v in attached["spec"]["template"]["spec"]["containers"][0]["env"] if "value" in v)
    assert given["name"] == names.LIVENESS_ENV
    assert json.loads(given["value"]).items() >= {"version": 1, "port": 8788, "path": "/health"}.items()
    assert detach_workers(attached)["spec"]["template"]["spec"] == group["spec"]["template"]["spec"]


def test_with_no_python_on_the_path_the_hook_takes_that_of_a_running_process(tmp_path):
    for tool in ("sh", "seq", "readlink", "grep", "sleep"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (tmp_path / "python").write_text("#!/bin/sh\nexit 1")  # As one that is too old.
    (tmp_path / "python").chmod(0o755)
    (tmp_path / "drain.py").write_text("import sys; print(*sys.argv[1:])")
    command = [
        word.replace(names.SCRIPTS_DIR, str(tmp_path)) for word in hook_of(attach_workers(workers(), "s"))
    ]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.stdout == "--grace 600\n"


def test_the_drain_runs_after_a_failing_hook_with_the_time_that_is_left(tmp_path):
    (tmp_path / "python").write_text('#!/bin/sh\n[ "$1" = -c ] || echo "$@"')
    (tmp_path / "python").chmod(0o755)
    own = ["sh", "-c", 'echo "$0"; sleep 1; exit 3', "it's $(mine); *"]
    command = hook_of(attach_workers(workers(hook={"exec": {"command": own}}), "s"))
    done = subprocess.run(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True, text=True)
    mine, drain = done.stdout.splitlines()
    assert mine == own[-1]
    assert drain.split()[:2] == [names.DRAIN_PATH, "--grace"]
    assert 500 < int(drain.split()[2]) < 600


@pytest.mark.parametrize(
    ("group", "cure"),
    [
        (workers(hook={"httpGet": {"port": 80}}), "rewrite it as an exec command"),
        (workers({"volumes": [{"name": "dask-hpa-scripts", "emptyDir": {}}]}), "rename it"),
        (
            workers() | {"metadata": {"name": "x", "annotations": {names.ATTACHED: '{"version":2}'}}},
            "upgrade",
        ),
    ],
)
def test_what_cannot_be_kept_is_refused(group, cure):
    with pytest.raises(Refusal, match=f"deployment/x: .*{cure}"):
        attach_workers(group, "scheduler")


def probed(container):
    before = deployment(container)
    after = add_probe(before)
    assert has_probe(pod_spec_of(after))
    assert not has_probe(pod_spec_of(before))
    assert add_probe(after) == after
    assert remove_probe(after) == before
    return pod_spec_of(after)["containers"][0]


@pytest.mark.parametrize("args", [["dask", "scheduler"], ["/start.sh"]], ids=["shown", "hidden"])
@pytest.mark.parametrize("own", [{"value": "['a']"}, {"valueFrom": {"secretKeyRef": {"key": "b"}}}])
def test_the_users_preload_variable_keeps_its_content(args, own):
    first, *_ = probed({"args": args, "env": [{"name": PRELOAD, **own}]})["env"]
    assert own.items() <= first.items()


def test_a_released_probe_is_installed_anew_and_detach_restores_the_users_variables():
    own = [{"name": PRELOAD, "value": "['a']"}, {"name": PRELOAD_ARGV, "value": "[['-x']]"}]
    before = deployment({"args": ["dask-scheduler"], "env": own})
    joined = [own[0] | {"value": json.dumps(["a", names.PROBE_PATH])}, own[1] | {"value": '[["-x"], []]'}]
    released = deployment({"args": ["dask-scheduler"], "env": joined})
    mount_scripts(pod_spec_of(released), pod_spec_of(released)["containers"][0])
    record = {"version": 1, "probe": {"variables": {each["name"]: each["value"] for each in own}}}
    released["metadata"]["annotations"] = {names.ATTACHED: json.dumps(record)}
    assert remove_probe(released) == before
    assert add_probe(released) == add_probe(before)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["dask", "scheduler"], ["dask", "scheduler", FLAG]),
        (["dask", "scheduler", "--preload", "a"], ["dask", "scheduler", FLAG, "--preload", "a"]),
        (["--port", "1", "--preload=a"], ["--port", "1", FLAG, "--preload=a"]),
        (
            ["sh", "-c", "echo dask scheduler $$; exec dask-scheduler --preload a | tee log"],
            ["sh", "-c", f"echo dask scheduler $$; exec dask-scheduler {FLAG} --preload a | tee log"],
        ),
    ],
)
def test_the_probe_gets_a_flag(before, after):
    container = probed({"args": before})
    assert container["args"] == after
    assert container["env"] == [UID_VARIABLE]


def test_a_probe_that_the_user_put_there_gets_only_the_pods_uid():
    before = deployment({"args": ["dask-scheduler", FLAG]})
    after = add_probe(before)
    assert pod_spec_of(after)["containers"][0]["env"] == [UID_VARIABLE]
    assert remove_probe(after) == before


def test_a_probe_in_the_variable_does_not_count_beside_a_flag():
    env = [{"name": PRELOAD, "value": names.PROBE_PATH}]
    assert not has_probe(pod_spec_of(deployment({"args": ["dask-scheduler", "--preload=a"], "env": env})))


def test_sidecars_become_native_ones_unless_the_worker_would_wait_for_them():
    before = workers({"initContainers": [{"name": "fetch"}]})
    slow = {"name": "slow", "startupProbe": {"tcpSocket": {"port": 1}}}
    containers = pod_spec_of(before)["containers"]
    containers[:] = [{"name": "proxy"}, *containers, slow, {"name": "logs"}]
    before["spec"]["template"]["metadata"]["annotations"] = {MESHES["linkerd-proxy"]: "false"}
    after = attach_workers(before, "s")
    assert [container["name"] for container in pod_spec_of(after)["containers"]] == ["main", "slow"]
    native = [{"name": name, "restartPolicy": "Always"} for name in ("proxy", "logs")]
    assert pod_spec_of(after)["initContainers"] == [{"name": "fetch"}, *native]
    asked = after["spec"]["template"]["metadata"]["annotations"]
    assert asked == {MESHES["istio-proxy"]: "true", MESHES["linkerd-proxy"]: "false"}
    assert detach_workers(attach_workers(after, "s")) == before
    assert len(pod_spec_of(attach_workers(before, "s", native_sidecars=False))["containers"]) == 4


async def test_a_real_scheduler_is_in_use_while_it_has_a_client():
    import aiohttp
    from distributed import Client, Scheduler

    async def use():
        url = f"http://127.0.0.1:{scheduler.http_server.port}{COUNTS}"
        async with aiohttp.request("GET", url) as reply:
            return use_of(await reply.json())

    async with Scheduler(host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler:
        assert await use() == ""
        async with Client(scheduler.address, asynchronous=True):
            assert await use() == "it has 0 tasks and 1 client"


async def test_only_the_pods_that_hold_a_real_schedulers_work_are_busy():
    from distributed import Client, Scheduler, Worker

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    async with (
        Scheduler(**local) as scheduler,
        Worker(scheduler.address, name="full-0", **local) as full,
        Worker(scheduler.address, name="empty", **local),
        Client(scheduler.address, asynchronous=True) as client,
    ):
        held = await client.scatter(1, workers=["full-0"])
        await full.heartbeat()
        identity = scheduler.identity()
        del held
    assert work_on(identity, [{"metadata": {"name": "full"}}]) == "they run or hold 1 task"
    assert work_on(identity, [{"metadata": {"name": "empty"}}]) == ""
    dual_stack = {"podIP": "fd00::1", "podIPs": [{"ip": "fd00::1"}, {"ip": "127.0.0.1"}]}
    assert work_on(identity, [{"metadata": {"name": "x"}, "status": dual_stack}]) == "they run or hold 1 task"
    assert "can't tell" in work_on(identity, [{"metadata": {"name": "stranger"}}])
    cut_short = identity | {"n_workers": 3}
    assert "can't tell" in work_on(cut_short, [{"metadata": {"name": "empty"}}])
