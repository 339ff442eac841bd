import asyncio
import base64
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from dask_hpa.kube.client import connect
from dask_hpa.sandbox.pki import Authority
from dask_hpa.sandbox.rest import ApiError
from dask_hpa.sandbox.waiting import SandboxError, wait_for
from dask_hpa.server.api import certificates, pki, review, scrapers
from dask_hpa.server.api.frontproxy import CONFIG_MAP
from dask_hpa.server.api.review import Access, Reviewer, User
from tests.e2e import serving
from tests.e2e.serving import CUSTOM, EXTERNAL, NAME, STATUS, Replica, ask, decision
from tests.e2e.support.cluster import Sandbox

HOST = f"{NAME}.{NAME}.svc"
GPU = f"{CUSTOM}/namespaces/a/deployments.apps/gpu/dask_desired_workers"
ADMIN = [("X-Remote-User", "admin"), ("X-Remote-Group", "system:masters")]


@pytest.fixture(scope="module")
def replica():
    with pytest.MonkeyPatch.context() as patch, Sandbox(hpa_period=1) as sandbox:
        patch.setattr(certificates, "OVERLAP", 4.0)
        serving.helm_install(sandbox, apis={"external": True, "status": True})
        serving.route_to_this_machine(sandbox)
        with Replica(sandbox, port=serving.PORT) as replica:
            for namespace, gpu in (("a", 2), ("b", 3)):
                sandbox.create_namespace(namespace)
                replica.store.put(decision(namespace, "cpu", 30))
                replica.store.put(decision(namespace, "gpu", gpu))
            replica.store.synced = True
            serving.wait_until_available(sandbox)
            yield replica


@pytest.fixture
def sandbox(replica):
    return replica.sandbox


@pytest.fixture
def proxy(sandbox):
    return sandbox.control_plane.front_proxy_client


def autoscale(sandbox, namespace, name, metric):
    labels = {"app": name}
    pod = {"nodeSelector": {"no": "node"}, "containers": [{"name": "worker", "image": "none"}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    source = {
        "target": {"type": "AverageValue", "averageValue": "1"},
        "metric": {"name": "dask_desired_workers"},
    }
    if metric == "object":
        spec = {"type": "Object", "object": source | {"describedObject": target}}
    else:
        source["metric"]["selector"] = {"matchLabels": {"group": metric}}
        spec = {"type": "External", "external": source}
    for resource, body in {
        "deployments": {"selector": {"matchLabels": labels}, "template": template},
        "hpa": {"scaleTargetRef": target, "maxReplicas": 40, "metrics": [spec]},
    }.items():
        sandbox.rest.call(
            "POST", sandbox.url(resource, namespace), {"metadata": {"name": name}, "spec": body}
        )


def test_a_real_hpa_gets_its_own_group_and_no_match_is_an_error(sandbox):
    def current(namespace, name):
        return sandbox.get("hpa", name, namespace).get("status", {}).get("currentReplicas")

    autoscale(sandbox, "a", "by-selector", "gpu")
    autoscale(sandbox, "b", "gpu", "object")
    autoscale(sandbox, "a", "typo", "gqu")
    wait_for(lambda: (current("a", "by-selector"), current("b", "gpu")) == (2, 3), "each HPA's own value")
    wait_for(lambda: 'no worker group "gqu" in a' in str(sandbox.get("hpa", "typo", "a")), "the HPA's error")
    assert sandbox.get("deployment", "typo", "a")["spec"]["replicas"] == 1

    query = "dask_desired_workers?labelSelector=group%3Dgpu"
    assert [
        item["value"] for item in sandbox.rest.call("GET", f"{EXTERNAL}/namespaces/a/{query}")["items"]
    ] == ["2"]
    assert sandbox.rest.call("GET", GPU.replace("v1beta2", "v1beta1"))["items"][0]["value"] == "2"
    with pytest.raises(ApiError, match="would add them up"):
        sandbox.rest.call("GET", f"{EXTERNAL}/namespaces/a/dask_desired_workers")
    for namespace in "ab":
        sandbox.rest.call("DELETE", sandbox.url("hpa", namespace))


def test_identity_headers_count_only_with_the_front_proxys_certificate(replica, sandbox, proxy):
    assert replica.secure(GPU, ADMIN, proxy)[0] == 200
    code, status = replica.secure(GPU, ADMIN)
    assert (code, status["kind"], status["status"], status["reason"]) == (
        401,
        "Status",
        "Failure",
        "Unauthorized",
    )
    assert replica.secure(CUSTOM, ADMIN)[0] == 401
    assert replica.plain(GPU, ADMIN)[0] == 404

    code, status = replica.secure(GPU, ADMIN, sandbox.control_plane.front_proxy_authority.issue("someone"))
    assert code == 401
    assert '"someone" is not in requestheader-allowed-names' in status["message"]
    # The cluster's ordinary CA signs any name for users.
    assert replica.secure(GPU, ADMIN, sandbox.control_plane.authority.issue("front-proxy-client"))[0] == 0


def test_a_viewer_reads_one_namespace_and_no_more(replica, sandbox, proxy):
    def reads(scope):
        return [
            f"{CUSTOM}{scope}/deployments.apps/*/dask_group_report",
            f"{EXTERNAL}{scope}/dask_group_report?labelSelector=group%3Dgpu",
            f"{STATUS}{scope}/groups",
            f"{STATUS}{scope}/groups/gpu",
        ]

    sandbox.kubectl("create", "rolebinding", "ann", "-n", "a", "--clusterrole=view", "--user=ann")
    wait_for(lambda: "dask_group_report" in str(sandbox.get("clusterrole", "view")), "the aggregated role")
    ann, kubeconfig = [("X-Remote-User", "ann")], sandbox.user_kubeconfig("ann")
    assert '"namespace":"a"' in sandbox.kubectl(
        "get", "--raw", reads("/namespaces/a")[0], kubeconfig=kubeconfig
    )
    with pytest.raises(SandboxError, match="Forbidden"):
        sandbox.kubectl("get", "--raw", reads("/namespaces/b")[0], kubeconfig=kubeconfig)

    # Past the API server's own check, the adapter's holds too.
    for path in [GPU, *reads("/namespaces/a")]:
        assert replica.secure(path, ann, proxy)[0] == 200
        assert replica.secure(path, [("X-Remote-User", "bob")], proxy)[0] == 403
    for path in reads("/namespaces/b") + reads(""):
        assert replica.secure(path, ann, proxy)[0] == 403
    role = ("--verb=get", "--resource=groups.status.dask-hpa.io", "--resource-name=gpu")
    sandbox.kubectl("create", "role", "one-group", "-n", "a", *role)
    sandbox.kubectl("create", "rolebinding", "dee", "-n", "a", "--role=one-group", "--user=dee")
    dee, groups = [("X-Remote-User", "dee")], f"{STATUS}/namespaces/a/groups"
    wait_for(lambda: replica.secure(f"{groups}/gpu", dee, proxy)[0] == 200, "the right to one name")
    assert replica.secure(f"{groups}/cpu", dee, proxy)[0] == replica.secure(groups, dee, proxy)[0] == 403
    crowd = [("X-Remote-Group", f"group-{number}") for number in range(1000)]
    assert replica.secure(GPU, ann + crowd, proxy)[0] == 200
    assert replica.secure(GPU, ADMIN, proxy, method="DELETE")[0] == 405
    assert replica.secure(f"{STATUS}/groups?watch=true", ADMIN, proxy)[0] == 405


def test_one_review_serves_the_hpa_for_every_group(replica, proxy):
    hpa = [("X-Remote-User", "system:serviceaccount:kube-system:horizontal-pod-autoscaler")]
    paths = [GPU.replace("/gpu/", f"/group-{number}/") for number in range(20)]
    with Replica(replica.sandbox, replica.store) as fresh, ThreadPoolExecutor(10) as pool:
        assert set(pool.map(lambda path: fresh.secure(path, hpa, proxy)[0], paths)) == {404}
        assert fresh.reviews == 1


async def test_reviews_expire_and_their_cache_is_bounded(sandbox):
    calls = []
    async with connect(str(sandbox.service_account_kubeconfig(NAME, NAME))) as kube:
        kube.observe = lambda *call: calls.append(call)
        small = Reviewer(kube, lifetime=3600, capacity=2)
        for name, total in [("x", 1), ("x", 1), ("y", 2), ("z", 3), ("z", 3), ("x", 4)]:
            assert await small.allows(User(name, groups=("system:authenticated",)), "/apis")
            assert len(calls) == total

        steady, user = Reviewer(kube, lifetime=3600), User("w", groups=("system:authenticated",))
        assert await steady.allows(user, "/apis")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(review, "RENEW_WITHIN", 1)
            assert await steady.allows(user, "/apis") and len(calls) == 5, "it must not wait for the renewal"
        async with asyncio.timeout(60):
            while len(calls) < 6:
                await asyncio.sleep(0.1)

        brief, wish = Reviewer(kube, lifetime=0.1), Access("list", "", "v1", "pods", namespace="b")
        assert not await brief.allows(User("cy"), wish)
        sandbox.kubectl("create", "rolebinding", "cy", "-n", "b", "--clusterrole=view", "--user=cy")
        async with asyncio.timeout(60):
            while not await brief.allows(User("cy"), wish):
                await asyncio.sleep(0.1)


def test_health_readiness_and_metrics(sandbox, proxy):
    with Replica(sandbox) as starting:
        assert starting.plain("/readyz") == (503, "the worker groups are not listed yet\n")
        assert starting.secure(GPU, ADMIN, proxy)[0] == 503
        assert starting.secure(CUSTOM, [("X-Remote-User", "system:kube-aggregator")], proxy)[0] == 200
        starting.store.synced = True
        assert starting.plain("/readyz")[0] == starting.plain("/healthz")[0] == 200
        assert (
            'dask_hpa_api_requests_total{api="custom",code="503"} 1.0'
            in starting.secure("/metrics", bearer(sandbox.control_plane.token))[1]
        )
    assert starting.unready() == {"not listening"}


def bearer(token):
    return [("Authorization", f"Bearer {token}")]


def test_the_metrics_need_tls_and_a_token_with_the_right(replica, sandbox, monkeypatch):
    monkeypatch.setattr(scrapers, "LIFETIME", 0)
    monkeypatch.setattr(scrapers, "REVIEW_WITHIN", 30)
    sandbox.kubectl("create", "serviceaccount", "reader", "-n", "a")
    right = ("--clusterrole=system:monitoring", "--serviceaccount=a:reader")
    sandbox.kubectl("create", "clusterrolebinding", "reader", *right)
    reader, any_pod = (
        bearer(sandbox.kubectl("create", "token", n, "-n", "a")) for n in ("reader", "default")
    )

    assert 'group="gpu"' in replica.secure("/metrics", reader)[1]
    assert replica.secure("/metrics", any_pod)[0] == 403
    assert {replica.secure("/metrics", headers)[0] for headers in ([], bearer("wrong"), bearer("é"))} == {401}
    assert replica.plain("/metrics", reader)[0] == 404

    with monkeypatch.context() as outage:
        outage.setattr(scrapers, "TOKEN_REVIEWS", "/apis/absent")
        assert [replica.secure("/metrics", token)[0] for token in (reader, any_pod)] == [200, 503]
    sandbox.delete("serviceaccount", "reader", "a")
    wait_for(lambda: replica.secure("/metrics", reader)[0] == 401, "the token to be refused", every=1)


def test_public_metrics_need_no_token_and_their_head_has_no_body(sandbox):
    with (
        Replica(sandbox, public_metrics=True) as public,
        socket.create_connection((public.config.host, public.config.http_port)) as connection,
    ):
        connection.sendall(b"HEAD /metrics HTTP/1.0\r\n\r\n")
        head, _, body = connection.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.0 200") and not body


def test_malformed_requests_get_400_and_no_traceback(replica, proxy, caplog):
    assert replica.secure(CUSTOM, [("X-Remote-User", b"\xf6")], proxy)[0] == 400
    assert replica.plain("/healthz", [("Content-Length", "many")])[0] == 400
    assert "Traceback" not in caplog.text


def test_a_taken_port_is_named(sandbox):
    with socket.create_server((sandbox.addresses.node, 0)) as taken:
        replica = Replica(sandbox, http_port=0, port=taken.getsockname()[1])
        with pytest.raises(OSError, match="choose another with --port"), replica:
            pass


def test_keda_is_fed_behind_a_token_that_can_rotate(replica, tmp_path):
    path, file = "/keda/v1/namespaces/a/groups/gpu", tmp_path / "token"
    assert replica.secure(path, bearer("one"))[0] == 404
    file.write_text("one\n")
    replica.store.put(decision("a", "down", None, "the scheduler is silent"))
    with Replica(replica.sandbox, replica.store, json_token_file=file) as keda:
        get = keda.secure
        assert get(path, bearer("one")) == (200, {"value": 2})
        assert {get(path, headers)[0] for headers in ([], bearer(""), bearer("on"), bearer("é"))} == {401}
        assert {get(path.replace("gpu", name), bearer("one"))[0] for name in ("down", "absent")} == {503}
        assert get(GPU, bearer("one"))[0] == 401
        assert keda.plain(path, bearer("one"))[0] == 404
        file.write_text("two")
        wait_for(lambda: get(path, bearer("two"))[0] == 200, "the new token")
        assert get(path, bearer("one"))[0] == 401
        file.write_text("")
        wait_for(lambda: get(path, bearer(""))[0] == 503, "the route to close")


def test_the_front_proxys_ca_rotates_with_no_restart(replica, sandbox, proxy, tmp_path):
    def trust(bundle):
        sandbox.rest.call("PATCH", CONFIG_MAP, {"data": {"requestheader-client-ca-file": bundle}})

    original = sandbox.rest.call("GET", CONFIG_MAP)["data"]["requestheader-client-ca-file"]
    authority = Authority(tmp_path, "next")
    client = authority.issue("front-proxy-client")
    assert replica.secure(GPU, ADMIN, client)[0] == 0
    trust(original + authority.certificate.read_text())
    wait_for(lambda: replica.secure(GPU, ADMIN, client)[0] == 200, "the new CA to be trusted")
    assert replica.secure(GPU, ADMIN, proxy)[0] == 200

    kept_open = replica.dial(client)
    assert ask(kept_open, GPU, ADMIN)[0] == 200
    trust(original)
    wait_for(lambda: replica.secure(GPU, ADMIN, client)[0] == 0, "the withdrawn CA to be refused")
    with pytest.raises((ConnectionError, ssl.SSLError)):
        ask(kept_open, GPU, ADMIN)
    kept_open.close()
    assert sandbox.rest.answers(GPU)


def secret(sandbox):
    data = sandbox.get("secret", f"{NAME}-tls", NAME).get("data", {})
    return {name: base64.b64decode(content) for name, content in data.items()}


def bundles(sandbox):
    return {base64.b64decode(each["spec"].get("caBundle", "")) for each in serving.our_api_services(sandbox)}


def test_two_replicas_rotate_the_certificate_and_no_request_fails(replica, sandbox, monkeypatch):
    def rotated():
        assert sandbox.rest.call("GET", GPU)["items"]
        before = bundles(sandbox)
        verified = [each.secure("/", authority=bundle)[0] for each in (replica, second) for bundle in before]
        assert set(verified) == {401} or bundles(sandbox) != before
        now = secret(sandbox)
        return old["ca.crt"] not in now["ca.crt"] and bundles(sandbox) == {now["ca.crt"]} and now

    old = secret(sandbox)
    with Replica(sandbox) as second:
        # The present certificate becomes due, and its successor does not.
        monkeypatch.setattr(certificates, "LIFETIME", timedelta(days=20000))
        monkeypatch.setattr(certificates, "RENEW_BEFORE", timedelta(days=4000))
        sandbox.patch("secret", f"{NAME}-tls", NAME, {"metadata": {"annotations": {"look": "again"}}})
        new = wait_for(rotated, "the rotation", every=0.05)
        assert set(new) == {"ca.crt", "tls.crt", "tls.key"}
        for each in (replica, second):
            assert each.secure("/", authority=new["ca.crt"])[0] == 401
            assert each.secure("/", authority=old["ca.crt"])[0] == 0


@pytest.mark.parametrize("damage", [None, {"tls.key": "bm90IGEga2V5"}], ids=["emptied", "garbled"])
def test_a_ruined_secret_and_a_wiped_ca_bundle_are_mended(replica, sandbox, damage):
    def mended():
        authority = secret(sandbox).get("ca.crt", old)
        return authority != old and bundles(sandbox) == {authority}

    old = secret(sandbox)["ca.crt"]
    sandbox.patch("secret", f"{NAME}-tls", NAME, {"data": damage})
    wait_for(mended, "a new CA")
    sandbox.patch("apiservice", "v1beta2.custom.metrics.k8s.io", None, {"spec": {"caBundle": None}})
    wait_for(mended, "the caBundle")
    serving.wait_until_available(sandbox)


def test_a_mounted_certificate_is_reloaded_once_its_key_fits(sandbox, tmp_path, caplog):
    first, second = (pki.issue(HOST, datetime.now(UTC), timedelta(days=1)) for _ in range(2))
    (tmp_path / "tls.crt").write_bytes(first.certificate)
    (tmp_path / "tls.key").write_bytes(first.key)
    with Replica(sandbox, tls_dir=tmp_path) as mounted:
        (tmp_path / "tls.crt").write_bytes(second.certificate)
        wait_for(lambda: "needs a PEM tls.crt" in caplog.text, "the complaint")
        assert mounted.secure("/", authority=first.authority)[0] == 401
        (tmp_path / "tls.key").write_bytes(second.key)
        wait_for(lambda: mounted.secure("/", authority=second.authority)[0] == 401, "the new certificate")
