"""The component of `attach -f`, built by the real Kustomize and applied."""

import json

import pytest
import yaml
from click.testing import CliRunner

from dask_hpa import names
from dask_hpa.cli import main
from tests.e2e.support import manifests
from tests.e2e.support.commands import Commands, never_scheduled, plain_workers


def repository(folder, groups, **kustomization):
    """A base with `replicas: 3`, as Git has it, and a component that attaches each group."""
    objects = manifests.scheduler(probe=False) + [plain_workers(name, replicas=3)[0] for name in groups]
    worker = objects[-1]["spec"]["template"]["spec"]
    worker["containers"][0] |= {"env": None, "lifecycle": {"preStop": {"sleep": {"seconds": 1}}}}
    worker["containers"].insert(0, {"name": "logs", "image": "logs"})
    (folder / "base.yaml").write_text(yaml.safe_dump_all(never_scheduled(json.loads(json.dumps(objects)))))
    kustomization |= {"resources": ["base.yaml"], "components": ["autoscaling"]}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    for name, flags in groups.items():
        files = ["-f", str(folder / "base.yaml"), "--output-dir", str(folder / "autoscaling")]
        result = CliRunner().invoke(main, ["attach", name, *files, "--max=40", *flags.split()])
        assert result.exit_code == 0, result.output


def test_the_component_does_all_that_attach_would(sandbox, adapter, namespace, tmp_path):
    repository(tmp_path, {"cpu": "--min=1", "gpu": "--min=0 --via=external"})
    sandbox.kubectl("apply", "-k", tmp_path, "-n", namespace)
    cli = Commands(sandbox.kubeconfig, namespace)
    for name in ("cpu", "gpu"):
        assert cli.json(f"attach {name} --probe")["changes"] == []
    assert (
        sandbox.get("deployment", "gpu", namespace)["metadata"]["annotations"][names.SCALE_TO_ZERO] == "true"
    )


@pytest.mark.parametrize("how", [[], ["--server-side", "--force-conflicts"]], ids=["client", "server"])
def test_a_sync_leaves_the_replicas_alone(sandbox, namespace, tmp_path, how):
    repository(tmp_path, {"workers": ""})
    sandbox.kubectl("apply", "-k", tmp_path, "-n", namespace, *how)
    sandbox.kubectl("scale", "deployment/workers", "-n", namespace, "--replicas=30")
    base = tmp_path / "base.yaml"
    base.write_text(base.read_text().replace(manifests.IMAGE, "dask:next").replace("0.0.0.0", "'::'"))
    sandbox.kubectl("apply", "-k", tmp_path, "-n", namespace, *how)
    spec = sandbox.get("deployment", "workers", namespace)["spec"]
    assert "dask:next" in [container["image"] for container in spec["template"]["spec"]["containers"]]
    assert spec["replicas"] == 30
    assert [each["name"] for each in spec["template"]["spec"]["initContainers"]] == ["logs"]
    (scheduler,) = sandbox.get("deployment", "scheduler", namespace)["spec"]["template"]["spec"]["containers"]
    assert scheduler["args"][2:5] == [f"--preload={names.PROBE_PATH}", "--host", "::"]


def test_references_follow_a_name_prefix(sandbox, tmp_path):
    repository(tmp_path, {"cpu": "", "gpu": "--via=external"}, namePrefix="a-", namespace="team")
    built = {
        (thing["kind"], thing["metadata"]["name"]): thing
        for thing in yaml.safe_load_all(sandbox.kubectl("kustomize", tmp_path))
    }
    group = built["Deployment", "a-cpu"]
    for labelled in (group, group["spec"]["template"]):
        assert labelled["metadata"]["labels"][names.SCHEDULER_LABEL] == "a-scheduler"
    cpu, gpu = (built["HorizontalPodAutoscaler", name]["spec"]["metrics"][0] for name in ("a-cpu", "a-gpu"))
    assert cpu["object"]["describedObject"]["name"] == "a-cpu"
    assert gpu["external"]["metric"]["selector"]["matchLabels"] == {"group": "a-gpu"}
