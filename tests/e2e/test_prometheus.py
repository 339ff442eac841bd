"""Every query that we ship, on a real Prometheus that scrapes two replicas during a job."""

import base64
import http.client
import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml
from pytest import approx

from dask_hpa.sandbox.adapter import chart
from dask_hpa.sandbox.tools import tool
from tests.e2e.support import SandboxError, manifests, wait_for
from tests.e2e.support.stage import scaled

ROOT = Path(__file__).parents[2]
DASHBOARD = json.loads((ROOT / "grafana/dask-hpa.json").read_text())
NOT_BUSY = ("Starting", "Kept warm", "Holding data", "Idle")
PANELS = {panel["title"]: panel["targets"] for panel in DASHBOARD["panels"] if panel["type"] != "row"}
RULES = yaml.safe_load((chart() / "files/alerts.yaml").read_text())
ALERTS = {rule["alert"]: rule["expr"] for group in RULES["groups"] for rule in group["rules"]}
ADAPTER_VALUES = yaml.safe_load((ROOT / "deploy/examples/prometheus-adapter-values.yaml").read_text())
MIB = 2**20


class Between:
    def __init__(self, low, high):
        self.low, self.high = low, high

    def __eq__(self, value):
        return self.low < value < self.high

    def __repr__(self):
        return f"between {self.low} and {self.high}"


class Prometheus:
    def __init__(self, host, port, namespace):
        self._host, self._port, self.namespace = host, port, namespace
        self.drawn = set()
        self.variables = {"namespace": namespace, "scheduler": ".+", "group": ".+", "__range": "10m"}
        self.variables |= {"__rate_interval": "5s", "__interval": "1s", "__interval_ms": "1000"}

    def get(self, route, **params):
        connection = http.client.HTTPConnection(self._host, self._port, timeout=30)
        try:
            connection.request("GET", f"/api/v1/{route}?{urlencode(params)}")
            reply = connection.getresponse()
            body = reply.read()
        except ConnectionError:
            return None
        finally:
            connection.close()
        assert reply.status in (200, 503), (params, body)
        return json.loads(body)["data"] if reply.status == 200 else None

    def expand(self, expression):
        return re.sub(r"\$(\w+)", lambda match: self.variables[match[1]], expression)

    def query(self, expression):
        found = self.get("query", query=self.expand(expression)) or {"result": []}
        return [(series["metric"], float(series["value"][1])) for series in found["result"]]

    def value(self, expression):
        return next((value for _, value in self.query(expression)), None)

    def panel(self, title):
        """Values by their names in the legend, without the test's namespace."""
        shown = {}
        self.drawn.add(title)
        for target in PANELS[title]:
            for labels, value in self.query(target["expr"]):
                name = target.get("legendFormat", " ".join(labels.values()))
                for label, text in labels.items():
                    name = name.replace("{{" + label + "}}", text)
                name = name.replace(self.namespace, "").strip("/ ").replace("  ", " ")
                assert name not in shown, f"{title} shows {name} twice"
                shown[name] = value
        return shown

    def alerts(self):
        """What each would fire for, once it had lasted."""
        return {
            alert: [
                (labels.get("group") or labels.get("scheduler"), value)
                for labels, value in self.query(expression)
                if labels.get("namespace", "dask-hpa") in (self.namespace, "dask-hpa")
            ]
            for alert, expression in ALERTS.items()
        }

    def options(self, variable):
        (found,) = (each for each in DASHBOARD["templating"]["list"] if each["name"] == variable)
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", found["query"]).groups()
        return self.get(f"label/{label}/values", **{"match[]": self.expand(series)})

    def for_the_hpa(self, deployment):
        """The query as prometheus-adapter fills it in for one Deployment."""
        (rule,) = ADAPTER_VALUES["rules"]["custom"]
        label = {each["resource"]: name for name, each in rule["resources"]["overrides"].items()}
        matchers = f'{label["namespace"]}="{self.namespace}",{label["deployment"]}="{deployment}"'
        filled = rule["metricsQuery"].replace("<<.LabelMatchers>>", matchers)
        return self.query(filled.replace("<<.GroupBy>>", label["deployment"]))


def eventually(read, expected):
    try:
        wait_for(lambda: read() == expected, "the expected values", timeout=60, every=0.5)
    except SandboxError:
        assert read() == expected


@pytest.fixture
def two_replicas(adapter):
    second = adapter.start()
    yield list(adapter.replicas)
    if second in adapter.replicas:
        adapter.stop(second)


@pytest.fixture
def prometheus(sandbox, two_replicas, namespace, tmp_path):
    """It scrapes as the operator would for the chart's ServiceMonitor."""

    def secret(reference):
        data = sandbox.get("secret", reference["name"], "dask-hpa").get("data", {})
        return base64.b64decode(data.get(reference["key"], "")).decode()

    only = ["--set=serviceMonitor.enabled=true", "--show-only=templates/servicemonitor.yaml"]
    objects = list(yaml.safe_load_all(sandbox.helm("template", "dask-hpa", chart(), "-n", "dask-hpa", *only)))
    sandbox.apply(each for each in objects if each["kind"] != "ServiceMonitor")
    (endpoint,) = next(each for each in objects if each["kind"] == "ServiceMonitor")["spec"]["endpoints"]
    token = wait_for(lambda: secret(endpoint["authorization"]["credentials"]), "the scraper's token")
    tls = endpoint["tlsConfig"]
    (tmp_path / "ca.crt").write_text(secret(tls["ca"]["secret"]))
    targets = [f"{replica.host}:{replica.port}" for replica in two_replicas]
    job = {
        "job_name": "dask-hpa",
        "scrape_interval": "1s",
        "scheme": endpoint["scheme"],
        "authorization": {"credentials": token},
        "tls_config": {"ca_file": str(tmp_path / "ca.crt"), "server_name": tls["serverName"]},
        "metrics_path": endpoint["path"],
        "honor_labels": endpoint["honorLabels"],
        "static_configs": [{"targets": targets, "labels": {"namespace": "dask-hpa"}}],
    }
    config = tmp_path / "prometheus.yaml"
    config.write_text(json.dumps({"scrape_configs": [job]}))
    host, port = sandbox.addresses.node, sandbox.addresses.free_port()
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'tsdb'}"]
    process = sandbox.spawn("prometheus", [tool("prometheus"), *flags, f"--web.listen-address={host}:{port}"])
    yield Prometheus(host, port, namespace)
    process.kill()


def test_panels_alerts_and_the_adapter_rule_tell_the_truth(stage, prometheus, two_replicas):
    # `lost` has no scheduler, so it is unknown. `stuck` never leaves zero.
    lost = scaled("lost", scheduler="nowhere", low=0)
    stuck = [*manifests.workers("stuck", replicas=0, resources={"TPU": 1}), *manifests.hpa("stuck")]
    stage.start(scaled(low=0, high=2, window=1), lost, stuck)
    served = 'count(dask_hpa_served_pods{namespace="$namespace", group="workers"})'
    eventually(lambda: prometheus.value(served), 2)
    assert prometheus.for_the_hpa("workers") == [({"group": "workers"}, 0)]

    tasks = stage.hold(3, "job", size=MIB)
    stage.wait_for_running(2)
    check_group_panels(prometheus)
    check_adapter_panels(prometheus, two_replicas)
    quiet = {alert: [] for alert in ALERTS}
    faults = quiet | {"DaskHpaSchedulerUnreadable": [("nowhere", 1)], "DaskHpaGroupFault": [("stuck", 1)]}
    eventually(prometheus.alerts, faults | {"DaskHpaAtMaximum": [("workers", 1)]})
    eventually(lambda: prometheus.for_the_hpa("workers"), [({"group": "workers"}, 3)])
    assert prometheus.for_the_hpa("lost") == []
    discovered = prometheus.query(ADAPTER_VALUES["rules"]["custom"][0]["seriesQuery"])
    assert {"lost", "workers"} <= {labels["group"] for labels, _ in discovered}
    check_variables(prometheus)

    stage.journal.open("job")
    held = {"workers": approx(3 * MIB, rel=0.01), "stuck": 0}
    eventually(lambda: prometheus.panel("Results held"), held)
    eventually(prometheus.alerts, faults | {"DaskHpaIdlePods": [("workers", 1)]})
    del tasks
    stage.sandbox.delete("deployment", "lost", stage.namespace)
    stage.wait_for_size(0)
    eventually(lambda: prometheus.query('{__name__=~"dask_hpa_.+", group="lost"}'), [])
    check_totals(prometheus, stage)
    assert prometheus.drawn == set(PANELS), "a panel went unchecked"


def check_group_panels(prometheus):
    known = {"workers": 3, "stuck": 0}
    summed = {"wanted": 3, "requested": 2, "ready": 2, "joined": 2, "draining": 0}
    reasons = ("workers AtMaximum", "workers HeldByLongTask", "lost StaleScheduler", "stuck CannotWake")
    expected = {
        "Groups with a fault": {"": 2},
        "Groups with no value": {"": 1},
        "Groups at their maximum": {"": 1},
        "Groups": {"": 3},
        "Faults": {"lost StaleScheduler nowhere": 1, "stuck CannotWake scheduler": 1},
        "Reasons": dict.fromkeys(reasons, 1),
        "Wanted, requested, ready and joined": summed,
        "Pods missing": {"workers": 1, "stuck": 0},
        "Start-up time": {"workers": Between(0.9, 90)},
        "Runnable tasks": {"workers": 3, "stuck": 3},
        "Slots needed": known,
        "Floors": {"workers work": 3, "workers held": 2},
        "Tasks interrupted": {"": 0},
        "Results lost": {"": 0},
        "Utilisation": {"workers": 1},
        "Idle pods": {"workers": 0, "stuck": 0, "lost": 0},
        "Pods by use": {"Busy": approx(2, rel=0.4), "Unknown": 0} | dict.fromkeys(NOT_BUSY, 0),
        "Reading age": {"scheduler": Between(0, 30)},
    }
    eventually(lambda: {title: prometheus.panel(title) for title in expected}, expected)


def check_adapter_panels(prometheus, replicas):
    each = [f"{replica.host}:{replica.port}" for replica in replicas]
    expected = {
        "Replicas": {"": 2},
        "Leaders": {"": 1},
        "Latency": dict.fromkeys(("scheduler", "metrics API", "Kubernetes"), Between(0, 10)),
        "CPU": dict.fromkeys(each, Between(0, 2)),
        "Memory": dict.fromkeys(each, Between(20 * MIB, 500 * MIB)),
    }
    eventually(lambda: {title: prometheus.panel(title) for title in expected}, expected)
    rates = {
        "Failed readings": "not_located",
        "Requests answered": "custom 200",
        "Calls to Kubernetes": "GET 404",
    }
    for title, line in rates.items():
        eventually(lambda title=title, line=line: prometheus.panel(title).get(line, 0), Between(0, 50))


def check_variables(prometheus):
    assert prometheus.namespace in prometheus.options("namespace")
    assert prometheus.options("scheduler") == ["nowhere", "scheduler"]
    prometheus.variables["scheduler"] = "scheduler"
    assert prometheus.options("group") == ["stuck", "workers"]
    prometheus.variables["group"] = "workers"
    assert (prometheus.panel("Groups"), prometheus.panel("Groups with a fault")) == ({"": 1}, {"": 0})
    prometheus.variables |= {"scheduler": ".+", "group": ".+"}


def check_totals(prometheus, stage):
    """Against the tasks' own journal and the raw counters. Doubling would fall outside each margin."""
    wait_for(lambda: not stage.sandbox.items("pods", stage.namespace, "app=workers"), "the pods to go")
    starts, ends = (sum(entry.at for entry in stage.journal.entries(event)) for event in ("start", "end"))
    worked = ends - starts
    eventually(lambda: prometheus.panel("Idle pods"), {"workers": 0, "stuck": 0})
    spent = {use: prometheus.panel(f"{use} pod-hours")[""] * 3600 for use in ("Busy", "Unknown", *NOT_BUSY)}
    assert spent.pop("Busy") == approx(worked, rel=0.4)
    assert spent["Starting"] > 0 and spent["Holding data"] > 0 and spent["Kept warm"] == 0
    counted = 'max(dask_hpa_idle_pod_seconds_total{namespace="$namespace"})'
    assert sum(spent.values()) == approx(prometheus.value(counted), rel=0.4)

    def written():
        totals = {}
        for target in PANELS["Writes"]:
            total = f"sum_over_time(({target['expr']})[10m:1s]) / 60"
            totals[target["legendFormat"]] = prometheus.value(total)
        return totals

    assert prometheus.panel("Writes")["reaped"] == 0
    once = approx(1, rel=0.5)
    eventually(written, {"marks": Between(0.5, 10), "wakes": once, "sleeps": once, "reaped": 0})
