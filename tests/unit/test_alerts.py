"""The chart's PrometheusRule under `promtool test rules`, and its ServiceMonitor."""

import json
import subprocess

import pytest

from tests.promtool import promtool
from tests.unit.test_chart import ROOT, of_kind, render

ON = {"enabled": True, "labels": {"release": "prometheus"}}
ADAPTER = {"namespace": "dask-hpa", "job": "dask-hpa"}
GROUP = {"namespace": "team", "scheduler": "dask", "group": "cpu"}


def series(name, labels, *values):
    """One for each replica. One value stands for both."""
    listed = "".join(f'{key}="{value}",' for key, value in labels.items())
    pairs = zip("ab", values * (2 // len(values)), strict=True)
    return [{"series": f'dask_hpa_{name}{{{listed}instance="{i}"}}', "values": v} for i, v in pairs]


def reason(name, fault="true", values="1x90"):
    return series("reason", GROUP | {"reason": name, "fault": fault}, values)


def floor(name, pods):
    return series("floor_pods", GROUP | {"floor": name}, f"{pods}x90")


def calls(code, per_minute):
    return series("kube_requests_total", ADAPTER | {"code": code}, f"0+{per_minute}x90")


def pods(joined, least, busy):
    values = {"joined": f"{joined}x90", "min": f"{least}x90", "busy": busy}
    return [each for name, value in values.items() for each in series(f"{name}_pods", GROUP, value)]


# The minutes that it waits, series that fire it, its labels and summary, and series that must not fire it.
CASES = {
    "DaskHpaDown": (
        5,
        [],
        {"severity": "critical"},
        "No dask-hpa replica is being scraped. If none runs, no group scales.",
        [series("build_info", ADAPTER, "1 stale", "1x90")],
    ),
    "DaskHpaNoLeader": (
        5,
        series("leader", ADAPTER, "0x90"),
        ADAPTER | {"severity": "critical"},
        "No dask-hpa replica leads, so groups at zero are not woken and pods are not marked.",
        [series("leader", ADAPTER, "1 1 0x90", "0 0 0 1x90")],
    ),
    "DaskHpaKubernetesErrors": (
        11,  # A rate needs two samples.
        calls(200, 30) + calls(403, 10),
        ADAPTER | {"severity": "warning"},
        "25% of dask-hpa's calls to Kubernetes fail.",
        [calls(200, 30) + calls(404, 30) + calls(409, 30) + calls(500, 1)],
    ),
    "DaskHpaSchedulerUnreadable": (
        5,
        reason("StaleScheduler"),
        {"namespace": "team", "scheduler": "dask", "severity": "warning"},
        "Scheduler team/dask can't be read, so its groups keep their size.",
        [reason("StaleScheduler", values="1 1 stale"), reason("NoHPA")],
    ),
    "DaskHpaGroupFault": (
        15,
        reason("BlockedByQuota"),
        GROUP | {"reason": "BlockedByQuota", "severity": "warning"},
        "BlockedByQuota: run `dask-hpa explain cpu -n team`.",
        [reason("NoHPA") + reason("NoDrain") + reason("StaleScheduler") + reason("Paused", "false")],
    ),
    "DaskHpaDrainFailed": (
        1,
        reason("DrainFailed"),
        GROUP | {"severity": "warning"},
        "A drain failed: run `dask-hpa explain cpu -n team`.",
        [reason("NoDrain")],
    ),
    "DaskHpaWorkLost": (
        1,
        reason("WorkLost", "false"),
        GROUP | {"severity": "warning"},
        "A worker of team/cpu left with running tasks or results.",
        [reason("HeldByData", "false")],
    ),
    "DaskHpaAtMaximum": (
        30,
        reason("AtMaximum", "false"),
        GROUP | {"severity": "info"},
        "team/cpu has needed more than its maximum for 30 minutes.",
        [reason("AtMinimum", "false")],
    ),
    "DaskHpaIdlePods": (
        60,
        pods(3, 1, "0x90") + floor("schedule", 2) + floor("data", 3),
        GROUP | {"severity": "info"},
        "team/cpu has been idle above its minimum for an hour.",
        [pods(1, 1, "0x90"), pods(3, 1, "0x30 1 0x60")]
        + [pods(3, 1, "0x90") + floor(name, 3) for name in ("schedule", "warm_up", "requested", "waiting")],
    ),
}


@pytest.fixture(scope="module")
def objects():
    return render(prometheusRule=ON, serviceMonitor=ON)


@pytest.fixture(scope="module")
def spec(objects):
    return of_kind(objects, "PrometheusRule")[0]["spec"]


@pytest.mark.parametrize("alert", CASES)
def test_an_alert_fires_once_when_due_and_not_otherwise(alert, spec, tmp_path):
    minutes, firing, labels, summary, harmless = CASES[alert]
    notes = {"summary": summary, "runbook": f"docs/troubleshooting.md#{alert.lower()}"}

    def check(inputs, at, *expected):
        test = {"alertname": alert, "eval_time": f"{at}m", "exp_alerts": expected}
        return {"interval": "1m", "input_series": inputs, "alert_rule_test": [test]}

    tests = [
        check(firing, minutes - 1),
        check(firing, minutes, {"exp_labels": labels, "exp_annotations": notes}),
        *(check(inputs, minutes + 10) for inputs in harmless),
    ]
    (tmp_path / "rules.json").write_text(json.dumps(spec))
    (tmp_path / "test.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": tests}))
    command = [promtool(), "test", "rules", "test.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_has_a_case_a_runbook_entry_and_a_row_in_the_reference(spec):
    rules = [rule for group in spec["groups"] for rule in group["rules"]]
    assert [rule["alert"] for rule in rules] == list(CASES)
    runbook, reference = ((ROOT / f"docs/{page}.md").read_text() for page in ("troubleshooting", "metrics"))
    for rule in rules:
        assert f"\n### {rule['alert']}\n" in runbook
        assert f"| `{rule['alert']}` | {rule['labels']['severity']} | {rule['for']} |" in reference


def test_the_service_monitor_finds_the_tls_port_and_keeps_the_groups_namespaces(objects):
    (monitor,), (service,) = of_kind(objects, "ServiceMonitor"), of_kind(objects, "Service")
    (endpoint,) = monitor["spec"]["endpoints"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert {port["name"]: port["targetPort"] for port in service["spec"]["ports"]}[
        endpoint["port"]
    ] == "https"
    assert endpoint["honorLabels"] is True
    for selected in (monitor, *of_kind(objects, "PrometheusRule")):
        assert selected["metadata"]["labels"]["release"] == "prometheus"


@pytest.mark.parametrize("tls", [{}, {"certManager": True}, {"existingSecret": "mine", "caBundle": "PEM"}])
def test_the_service_monitor_verifies_the_adapter_with_a_secret_that_the_chart_provides(tls):
    objects = render(serviceMonitor=ON, tls=tls)
    (endpoint,) = of_kind(objects, "ServiceMonitor")[0]["spec"]["endpoints"]
    keys = {each["metadata"]["name"]: each.get("data", ["ca.crt"]) for each in of_kind(objects, "Secret")}
    keys |= {each["spec"]["secretName"]: ["ca.crt"] for each in of_kind(objects, "Certificate")}
    authority = endpoint["tlsConfig"]["ca"]["secret"]
    assert authority["key"] in keys[authority["name"]]


def test_a_network_policy_that_would_shut_prometheus_out_is_refused():
    closed = {"enabled": True, "apiFrom": [{"ipBlock": {"cidr": "10.0.0.0/28"}}]}
    with pytest.raises(ValueError, match=r"networkPolicy\.httpFrom"):
        render(serviceMonitor=ON, networkPolicy=closed)
    opened = closed | {"httpFrom": [{"namespaceSelector": {}}]}
    assert of_kind(render(serviceMonitor=ON, networkPolicy=opened), "ServiceMonitor")
