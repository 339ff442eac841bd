"""`status`, `explain` and the Events, on the real control plane and under users' own rights."""

import json
import signal
import sys
from collections import Counter

import pytest
from click.testing import CliRunner

from dask_hpa import names
from dask_hpa.cli import main
from dask_hpa.server.write.announcer import SETTLE
from tests.e2e.support import holds, manifests, wait_for
from tests.e2e.support.commands import Commands, namespace_user
from tests.e2e.support.stage import NEVER, scaled

SILENT = "explain-silent"


@pytest.fixture(scope="module", autouse=True)
def silent_scheduler(sandbox, adapter):
    """It hangs from the start, so that its reading goes stale while the other tests run."""
    sandbox.create_namespace(SILENT)
    sandbox.apply(manifests.scheduler(), SILENT)
    sandbox.apply(scaled("quiet", low=0), SILENT)
    wait_for(lambda: (found := adapter.decision(SILENT, "quiet")) and found.wanted == 0, "a first reading")
    (pod,) = sandbox.node.pods(SILENT)
    pod.signal(signal.SIGSTOP)
    yield pod
    sandbox.delete_namespace(SILENT)


def explained(commands, group, opening):
    """The output, with its wrapping undone, once its first line is `opening`."""
    seen = [""]

    def said():
        seen[0] = commands.run(f"explain {group}").output
        return seen[0].startswith(opening + "\n")

    try:
        wait_for(said, opening, every=0.5)
    finally:
        print(seen[0])
    assert max(map(len, seen[0].splitlines())) <= 100
    assert "\x1b" not in seen[0]
    return " ".join(seen[0].split())


def announced(stage):
    events = stage.sandbox.items("events", stage.namespace)
    return [event for event in events if event["source"].get("component") == "dask-hpa"]


def gauged(stage):
    page = stage.adapter.replicas[0].metrics()
    ours = (line for line in page.splitlines() if f'namespace="{stage.namespace}"' in line)
    return {line.split('reason="')[1].split('"')[0] for line in ours if line.startswith("dask_hpa_reason{")}


def test_a_quota_is_the_cause_in_explain_status_events_and_the_gauge(stage, sandbox, namespace):
    sandbox.kubectl("create", "quota", "tight", "--hard=pods=2", "-n", namespace)
    stage.start(scaled(low=0, high=4))
    user = Commands(sandbox.kubeconfig, namespace)
    explained(user, "workers", "workers has no pods because there are no tasks for it.")

    tasks = stage.hold(3, "first")
    output = explained(user, "workers", "workers has 1 of 3 pods joined because a quota blocks new pods.")
    assert "Cause BlockedByQuota: a quota blocks 2 pods" in output
    assert "exceeded quota: tight" in output
    assert "0 to 3 because 3 tasks were waiting or running" in output
    wait_for(lambda: stage.events("BlockedByQuota"), "the quota's Event")
    assert not stage.events("AtMaximum")

    tasks += stage.hold(60, "second")  # The quota's message changes with this, but it is no news.
    wait_for(lambda: stage.events("AtMaximum"), "an Event for the new reason")
    wait_for(lambda: stage.events("HeldByLongTask"), "the running task to count as long")
    row = user.ok("status").splitlines()[1].split()
    assert (row[:7], row[8]) == (["workers", "4", "4", "1", "1", "1", "0"], "BlockedByQuota")
    causes = {reason["cause"] for reason in user.json("explain workers")["reasons"]}
    assert causes == gauged(stage) == {"BlockedByQuota", "AtMaximum", "HeldByLongTask"}

    def once_each():
        said = Counter(event["reason"] for event in announced(stage) for _ in range(event["count"]))
        return all(said[cause] == 1 for cause in causes)

    holds(once_each, "each reason has one Event", SETTLE + 1)
    events = {event["reason"]: event for event in announced(stage)}
    assert (events["BlockedByQuota"]["type"], events["AtMaximum"]["type"]) == ("Warning", "Normal")
    assert "BlockedByQuota" in sandbox.kubectl("describe", "deployment", "workers", "-n", namespace)


def test_an_actor_an_unschedulable_pod_and_a_missing_hpa_are_named(stage, sandbox, namespace):
    nowhere = scaled("nowhere", resources={"TPU": 1})
    nowhere[-2]["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "none"}
    fixed = manifests.workers("fixed", replicas=0, resources={"FPGA": 1})
    stage.start(scaled(low=0, window=1), nowhere, fixed)
    user = Commands(sandbox.kubeconfig, namespace)
    actor = stage.client.submit(Counter, actor=True)

    opening = "nowhere has 0 of 1 pod joined because Kubernetes finds no node for new pods."
    output = explained(user, "deployment/nowhere", opening)
    assert "Cause Unschedulable: no node takes pod nowhere-" in output
    assert "node affinity/selector" in output
    assert "PodsStarting" not in output

    assert "Cause NoHPA:" in explained(user, "fixed", "fixed has no pods because no HPA scales it.")

    actor.result(timeout=90)
    output = explained(user, "workers", "workers has 1 pod because an actor holds it.")
    (pod,) = stage.pods()
    assert "Cause HeldByActor:" in output
    assert f"{pod} kept: hosts an actor" in output

    stray = stage.submit("stray", resources={"\x1b[2J[red]": 1})
    stage.wait_for_cause("FitsNoGroup")
    output = explained(user, "workers", "workers has 1 pod because an actor holds it.")
    assert "Faults FitsNoGroup: no group offers" in output
    assert "[2J[red]=1" in output
    assert stray.status == "pending"


@pytest.mark.parametrize("role", ["dask-hpa-viewer", "view"])
def test_a_user_of_one_namespace_sees_that_one_only(sandbox, adapter, namespace, role):
    sandbox.apply(manifests.workers("mine", replicas=0), namespace)
    kubeconfig = namespace_user(sandbox, namespace, role)

    def run(line, kubeconfig=kubeconfig):
        return CliRunner().invoke(main, [*line.split(), f"--kubeconfig={kubeconfig}"], catch_exceptions=False)

    wait_for(lambda: "mine" in run("status").stdout, "the role to take effect")
    assert run("explain mine").stdout.startswith("mine has no pods because no HPA scales it.\n")

    everywhere = run("status -A -o json")
    assert everywhere.exit_code == 0
    assert everywhere.stderr == f"You may not read every namespace; trying {namespace} alone.\n"
    assert [group["name"] for group in json.loads(everywhere.stdout)["items"]] == ["mine"]
    assert f"{SILENT}/quiet" in run("status -A", sandbox.kubeconfig).stdout

    for line in (f"status -n {SILENT}", f"explain quiet -n {SILENT}"):
        refused = run(line)
        assert (refused.exit_code, refused.stdout) == (1, "")
        assert f"you may not read dask-hpa's report in namespace {SILENT}" in refused.stderr
    missing = run("explain quiet -A")
    assert missing.exit_code == 1
    assert f'no worker group "quiet" in {namespace}' in missing.stderr
    assert "Did you mean" not in missing.stderr
    assert run(f"explain {manifests.SCHEDULER} -A").stdout.startswith("mine has ")
    for near in ("mi", "mien"):
        assert "Did you mean mine?" in run(f"explain {near}").stderr


def test_a_watch_prints_each_change_once_and_ends_cleanly(sandbox, adapter, namespace):
    flags = ["status", "--watch", "-n", namespace]
    # A test run in the background would pass on its deafness to SIGINT.
    hearing = (
        "import signal; signal.signal(2, signal.default_int_handler); import dask_hpa.cli as c; c.main()"
    )
    watch = sandbox.spawn(f"watch-{namespace}", [sys.executable, "-c", hearing, *flags])
    try:
        wait_for(lambda: f"No worker groups in namespace {namespace}" in watch.output(), "an empty listing")
        paused = {names.PAUSED: "true"}
        sandbox.apply(manifests.workers(replicas=0, start_delay=NEVER, annotations=paused), namespace)
        wait_for(lambda: "Paused" in watch.output(), "the new group")
        holds(lambda: watch.output().count("GROUP  ") == 1, "one table is printed", 2.5)
        watch.signal(signal.SIGINT)
        wait_for(lambda: watch.poll() is not None, "the watch to end")
        assert watch.poll() == 0
    finally:
        watch.kill()


def test_a_silent_scheduler_is_the_cause_until_it_answers(sandbox, silent_scheduler):
    user = Commands(sandbox.kubeconfig, SILENT)
    opening = "quiet has no pods because its scheduler can't be read, so the size is held."
    output = explained(user, "quiet", opening)
    assert "Cause StaleScheduler:" in output
    assert "It is unknown how many are needed, have joined or are busy." in output
    (group,) = user.json("status")["items"]
    assert (group["cause"], group["wanted"], group["counts"]["joined"]) == ("StaleScheduler", None, None)

    silent_scheduler.signal(signal.SIGCONT)
    explained(user, "quiet", "quiet has no pods because there are no tasks for it.")
