"""What is learnt, in the real API server's ConfigMaps and under the chart's rights."""

import asyncio
import base64
import contextlib
import itertools
import uuid
from types import SimpleNamespace

import pytest
import yaml
from pytest import approx

from dask_hpa import clock, names
from dask_hpa.kube.client import connect
from dask_hpa.model.status import Counts
from dask_hpa.policy.observe.startup import Startups
from dask_hpa.server.learnt import codec, keeper, shard
from dask_hpa.server.learnt.keeper import Keeper
from dask_hpa.server.learnt.shard import Learnt
from tests.e2e.serving import CHART, NAME
from tests.e2e.support import wait_for
from tests.e2e.support.commands import Commands, namespace_user
from tests.e2e.support.stage import scaled
from tests.unit.test_learnt import fullest_states

UID = "a-group"
CONFIG_MAP = f"{NAME}-state-{(learnt := Learnt()).shards.index(learnt.shard(UID))}"


def test_start_up_times_usage_and_history_outlive_a_change_of_leader_and_a_restart(stage, adapter, sandbox):
    stage.start(scaled(low=0, high=1, window=1, annotations={names.PRICE: "3600"}))
    viewer = Commands(namespace_user(sandbox, stage.namespace, "view"), stage.namespace)
    stage.wait_for_decision(lambda found: found.wanted == 0, "the first reading")
    tasks = stage.hold(1, "job")
    stage.wait_for_decision(lambda found: found.used.day["busy"] >= 2, "the task to be counted")
    stage.journal.open("job")
    stage.client.gather(tasks)
    del tasks
    stage.wait_for_decision(lambda found: found.counts == Counts(), "the pod to go")

    def known():
        [group] = viewer.json("usage workers")["items"]
        [past] = viewer.json("history workers --since 1h")["items"]
        changes = [entry["sentence"] for entry in past["entries"] if entry["kind"] == "size"]
        return (
            stage.wait_for_decision(bool, "the group").startup,
            group["day"]["cost"],
            group["since"],
            changes,
        )

    startup, cost, _, changes = before = known()
    assert changes == [
        "The size went from 0 to 1 because 1 task was waiting or running.",
        "The size went from 1 to 0 because no tasks were left.",
    ]
    print(viewer.ok("history workers"), viewer.ok("usage --since 10m"))
    assert viewer.json("usage --since 10m")["items"][0]["recent"]["cost"]["total"] == approx(
        cost["total"], abs=5
    )
    assert startup and cost["busy"] >= 2 and cost["starting"] > 0  # A pod-second costs 1.
    assert "workers" in viewer.ok("usage")

    [old] = adapter.replicas
    new = adapter.start()
    assert adapter.stop(old) == 0
    wait_for(lambda: "dask_hpa_leader 1.0" in new.metrics(), "the other replica to lead")
    assert known() == before, stage.decision().changes

    assert adapter.stop(new) == 0
    adapter.install()
    assert "outlive" not in adapter.start().process.output()
    assert known() == before, stage.decision().changes

    sandbox.kubectl("delete", "deployment", "workers", "-n", stage.namespace)
    wait_for(lambda: "workers (gone)" in viewer.ok("usage"), "the deleted group to stay in the bill")
    assert viewer.json("usage workers")["items"][0]["day"]["cost"] == cost
    assert "It was detached or deleted." in viewer.ok("history workers")


@pytest.fixture
async def start(sandbox, namespace, monkeypatch):
    """Starts one replica's keeper, on the test's own copy of the chart's ConfigMaps and rights."""
    monkeypatch.setattr(keeper, "PAUSE", 0.05)
    monkeypatch.setattr(keeper, "RETRY_AFTER", 0.05)
    monkeypatch.setattr(keeper, "LOAD_WITHIN", 60)
    monkeypatch.setattr(shard, "SETTLES_IN", 0.01)
    rendered = list(yaml.safe_load_all(sandbox.helm("template", NAME, CHART, "-n", namespace)))
    kinds = ("ServiceAccount", "Role", "RoleBinding", "ConfigMap")
    sandbox.apply(o for o in rendered if o["metadata"].get("namespace") == namespace and o["kind"] in kinds)
    await until(lambda: may(sandbox, namespace, "patch"))

    async with contextlib.AsyncExitStack() as stack:

        async def start(leads):
            kube = await stack.enter_async_context(
                connect(str(sandbox.service_account_kubeconfig(namespace, NAME)))
            )
            replica = SimpleNamespace(held=leads, learnt=Learnt(), writes=[])
            kube.observe = lambda method, code, _: method == "PATCH" and replica.writes.append(code)
            replica.keeper = Keeper(kube, replica, replica.learnt, namespace, NAME)
            task = asyncio.create_task(replica.keeper.run())
            stack.push_async_callback(asyncio.wait, [task])
            stack.callback(task.cancel)
            await replica.keeper.loaded()
            return replica

        yield start


def may(sandbox, namespace, verb):
    access = {"namespace": namespace, "verb": verb, "resource": "configmaps", "name": CONFIG_MAP}
    review = {"spec": {"user": f"system:serviceaccount:{namespace}:{NAME}", "resourceAttributes": access}}
    return sandbox.rest.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)["status"][
        "allowed"
    ]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def learn(replica, seconds):
    replica.learnt.shard(UID).note(UID, "ns", Startups((seconds,)), clock.now())


def usual(replica):
    return next(iter(replica.learnt.recall(UID, Startups).watched), None)


async def test_only_the_leader_writes_and_a_follower_takes_its_word(start):
    leader, follower = await start(leads=True), await start(leads=False)
    learn(follower, 41)
    learn(leader, 42)
    await until(lambda: usual(follower) == 42)
    leader.held, follower.held = False, True
    assert not follower.writes
    learn(follower, 43)
    await until(lambda: usual(leader) == 43)
    assert leader.writes == [200]


async def test_damage_is_mended_and_a_newer_format_is_left_alone(start, sandbox, namespace, caplog):
    def content():
        return sandbox.get("configmap", CONFIG_MAP, namespace).get("binaryData", {})

    junk = base64.b64encode(b"junk").decode()
    for number in range(shard.SHARDS):
        sandbox.patch(
            "configmap", f"{NAME}-state-{number}", namespace, {"binaryData": {codec.KEY: junk, "v2": junk}}
        )
    leader = await start(leads=True)
    learn(leader, 42)
    follower = await start(leads=False)
    await until(lambda: usual(follower) == 42)
    assert content()["v2"] == junk
    assert caplog.text.count("has v2, which this release can't read") == 2  # Once by each replica.
    assert caplog.text.count("is damaged") in (1, 2)

    sandbox.patch("configmap", CONFIG_MAP, namespace, {"binaryData": None})  # As `Replace=true` would.
    await until(content)
    assert usual(await start(leads=False)) == 42


async def test_missing_rights_are_logged_once_and_stop_nothing(start, sandbox, namespace, caplog):
    rules = sandbox.get("role", NAME, namespace)["rules"]

    async def allow(*verbs):
        changed = [rule | {"verbs": verbs} if "configmaps" in rule["resources"] else rule for rule in rules]
        sandbox.patch("role", NAME, namespace, {"rules": changed})
        await until(lambda: all(may(sandbox, namespace, v) == (v in verbs) for v in ("list", "patch")))

    await allow("get")
    assert usual(await start(leads=False)) is None
    await allow("list", "watch")
    leader = await start(leads=True)
    learn(leader, 42)
    await until(lambda: leader.writes.count(403) > 2)
    assert [caplog.text.count(words) for words in ("can't write", "may not read it")] == [1, 1]

    await allow("list", "watch", "patch")
    await until(lambda: 200 in leader.writes)
    assert usual(await start(leads=False)) == 42


async def test_a_thousand_full_groups_take_eight_writes_which_keep_their_pace(start, monkeypatch):
    monkeypatch.setattr(keeper, "FLUSH_WITHIN", 60)
    monkeypatch.setattr(keeper, "BYTES_PER_SECOND", 1)
    leader, states = await start(leads=True), fullest_states()
    uids = [str(uuid.UUID(int=number)) for number in range(1000)]
    for uid, state in itertools.product(uids, states):
        leader.learnt.shard(uid).note(uid, "ns", state, clock.now() - 60)
    await until(lambda: leader.writes)
    await asyncio.sleep(10 * keeper.PAUSE)
    assert leader.writes == [200], "the next write waits until this one's bytes are paid for"

    await leader.keeper.flush()
    assert leader.writes == [200] * 8
    successor = await start(leads=False)
    assert all(successor.learnt.of(uid) == leader.learnt.of(uid) for uid in uids)
