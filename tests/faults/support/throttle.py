"""Has the API server's priority and fairness answer the adapter with 429."""

import contextlib
import http.client
import ssl
import threading

from dask_hpa.sandbox.adapter import NAMESPACE, RELEASE

API = "flowcontrol.apiserver.k8s.io/v1"
NAME = "throttled"


@contextlib.contextmanager
def throttled(sandbox):
    """Even a level with no seats runs one request at a time, so a slow upload takes that place."""
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"]}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": NAMESPACE, "name": RELEASE}}],
        "resourceRules": [{**anything, "clusterScope": True}],
    }
    specs = {
        "PriorityLevelConfiguration": {"type": "Limited", "limited": limited},
        "FlowSchema": {
            "priorityLevelConfiguration": {"name": NAME},
            "matchingPrecedence": 50,
            "rules": [rule],
        },
    }
    sandbox.apply(
        {"apiVersion": API, "kind": kind, "metadata": {"name": NAME}, "spec": spec}
        for kind, spec in specs.items()
    )
    account = sandbox.url("serviceaccounts", NAMESPACE, RELEASE)
    token = sandbox.rest.call("POST", f"{account}/token", {"spec": {}})["status"]["token"]
    over = threading.Event()
    uploading = threading.Thread(target=_upload_slowly, args=(sandbox, token, over))
    uploading.start()
    try:
        yield
    finally:
        over.set()
        uploading.join()
        for kind in reversed(specs):
            sandbox.delete(kind.lower(), NAME)


def _upload_slowly(sandbox, token, over):
    plane = sandbox.control_plane
    tls = ssl.create_default_context(cafile=plane.authority.certificate)
    headers = {"Authorization": f"Bearer {token}", "Content-Length": "2", "Expect": "100-continue"}
    while not over.is_set():
        connection = http.client.HTTPSConnection(sandbox.addresses.node, plane.port, timeout=60, context=tls)
        with contextlib.closing(connection):
            connection.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", None, headers)
            admitted = b" 100 " in connection.sock.recv(64)
            while admitted and _seats_taken(sandbox) and not over.wait(1):
                pass


def _seats_taken(sandbox):
    """0 if the upload came before the rule, or has timed out."""
    table = sandbox.rest.call("GET", "/debug/api_priority_and_fairness/dump_priority_levels")
    head, *rows = ([cell.strip() for cell in line.split(",")] for line in table.splitlines())
    return next((int(row[head.index("ExecutingRequests")]) for row in rows if row[0] == NAME), 0)
