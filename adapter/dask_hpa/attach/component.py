"""`attach` for files: the same changes, as a Kustomize component."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import yaml

from dask_hpa import names
from dask_hpa.attach.draft import Options, declined_probe, draft, scheduler_for
from dask_hpa.attach.manifests import read_manifests, to_yaml
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import Refusal, annotations_of, name_of, pod_spec_of, section
from dask_hpa.attach.pace import Pace
from dask_hpa.attach.patches import deployment_patches
from dask_hpa.attach.plan import Plan
from dask_hpa.attach.schema import check_deployment
from dask_hpa.attach.settings import settings_set
from dask_hpa.workload.containers import running
from dask_hpa.workload.fields import Json, dig

HEADER = "# Written by `dask-hpa attach`. Run it again instead of editing this file.\n"
_PATCHED = {kind.lower(): kind for kind in ("Deployment", "DaskCluster", "DaskWorkerGroup")}
_JSON_PATCHES = ("steps-", "workers-", "probe-")  # Each is followed by its target's kind and name.
_AUTOSCALERS = ("horizontalpodautoscaler", "scaledobject", "triggerauthentication")
_NAME_REFERENCES = "name-references.yaml"
# We hold a size by withholding the metric, for which Argo CD would mark the whole application Degraded.
_NO_HEALTH_CHECK = {"argocd.argoproj.io/ignore-healthcheck": "true"}


def plan_component(
    manifests: list[Json],
    source: str,
    namespace: str | None,
    name: str | None,
    options: Options,
    folder: Path,
) -> tuple[str, Plan]:
    """The group's name and its changes. With no name, the files must hold one worker Deployment."""
    for thing in manifests:  # An export from a cluster must not make the HPA belong to that one object.
        dig(thing, "metadata").pop("uid", None)
    visible = [thing for thing in manifests if not namespace or _namespace(thing) in (None, namespace)]
    deployment = _target(NamespaceObjects(namespace, visible, source), name)
    check_deployment(deployment, source)
    namespace, name = _namespace(deployment) or namespace, name_of(deployment)
    objects = NamespaceObjects(
        namespace, [t for t in manifests if _namespace(t) in (None, namespace)], source
    )
    service = objects.find("Service", scheduler_for(objects, deployment, options))
    for edited in objects.behind(service or {}):
        check_deployment(edited, source)
    if names.ATTACHED in annotations_of(deployment) or objects.autoscalers(deployment):
        raise Refusal(
            f"deployment/{name} in {source} is attached or has an autoscaler already; "
            "pass the manifests as they are without the component, and without an HPA for it"
        )
    pace = None
    file = f"deployment-{name}.yaml"
    if patch := _written(folder, f"patch-{file}") or _written(folder, file):
        autoscaler = _written(folder, f"scaledobject-{name}.yaml") or _written(
            folder, f"horizontalpodautoscaler-{name}.yaml"
        )
        annotations = annotations_of(deployment) | annotations_of(patch)
        pace = Pace.of({"metadata": {"name": name, "annotations": annotations}}, autoscaler)
        options = replace(options, settings={**settings_set(patch), **options.settings})
        if options.probe is None and declined_probe(patch):
            options = replace(options, probe=False)
    plan = draft(objects, deployment, options, pace)
    if service is None:
        plan.notes.append(f"{source} doesn't hold the scheduler's Service, so its name was not checked")
    return name, plan


def write_component(
    folder: Path, group: str, plan: Plan, patches: Mapping[str, list[Json]] = {}
) -> list[Path]:
    """Groups written to one folder make one component, with one copy of the scripts."""
    files = {_NAME_REFERENCES: to_yaml(_name_references())}
    files |= {name: to_yaml(steps) for name, steps in patches.items()}
    for change in plan.changes:
        assert change.after is not None
        stem = f"{change.kind.lower()}-{change.name}"
        if change.before is None:
            if change.kind in ("HorizontalPodAutoscaler", "ScaledObject"):
                section(change.after, "metadata", "annotations").update(_NO_HEALTH_CHECK)
            files[f"{stem}.yaml"] = to_yaml(change.after)
            continue
        steps, patch = deployment_patches(change.before, change.after)
        if steps:
            files[f"steps-{stem}.yaml"] = to_yaml(steps)
        if change.name == group:  # Or each sync would undo the HPA's work.
            patch.setdefault("spec", {})["replicas"] = None
        own = change.before["metadata"]
        identity = {key: own[key] for key in ("name", "namespace") if own.get(key)}
        head = {"apiVersion": change.before["apiVersion"], "kind": change.kind}
        metadata = identity | patch.pop("metadata", {})
        files[f"patch-{stem}.yaml"] = to_yaml(head | {"metadata": metadata} | patch)

    try:
        present = {file.name: file.read_text(errors="replace") for file in folder.glob("*.yaml")}
        ours = {name: text for name, text in present.items() if text.startswith(HEADER)}
        for name in (*files, "kustomization.yaml", "kustomization.yml", "Kustomization"):
            if name not in ours and (folder / name).exists():
                raise Refusal(f"{folder / name} was not written by attach; choose another --output-dir")
        _refuse_other_namespace(folder, ours, files)
        replaced = {f"{kind}-{group}.yaml" for kind in _AUTOSCALERS}
        replaced |= {f"steps-{name.removeprefix('patch-')}" for name in files}
        stale = replaced & ours.keys() - files.keys()
        files["kustomization.yaml"] = to_yaml(_kustomization((ours.keys() | files.keys()) - stale))
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(HEADER + text, encoding="utf-8")
        for name in stale:
            (folder / name).unlink()
    except OSError as error:
        raise Refusal(f"can't write the component to {folder}: {error}") from error
    return [folder / name for name in sorted(files)]


def _written(folder: Path, name: str) -> Json | None:
    """The object in a file of an earlier run."""
    file = folder / name
    try:
        content = file.read_bytes() if file.exists() else b""
    except OSError as error:
        raise Refusal(f"can't read {file}: {error}") from error
    if not content.startswith(HEADER.strip().encode()):
        return None
    return next(iter(read_manifests(content, str(file))), None)


def _refuse_other_namespace(folder: Path, ours: dict[str, str], files: dict[str, str]) -> None:
    name = f"configmap-{names.SCRIPTS_CONFIG_MAP}.yaml"
    if name in ours and name in files:
        try:
            old, new = (_namespace(yaml.safe_load(texts[name])) for texts in (ours, files))
        except yaml.YAMLError:
            return
        if old != new:
            raise Refusal(f"{folder} holds the component of another namespace; use one folder for each")


def _namespace(thing: Json) -> str | None:
    found = dig(thing, "metadata").get("namespace")
    return str(found) if found else None


def _target(objects: NamespaceObjects, name: str | None) -> Json:
    if name:
        objects.require("Deployment", name)
    found = [
        deployment
        for deployment in objects.every("Deployment")
        if (name_of(deployment) == name if name else running(pod_spec_of(deployment), "worker"))
    ]
    if len(found) == 1:
        return found[0]
    if len(set(map(name_of, found))) == 1:
        raise Refusal(f"{objects.where} holds deployment/{name_of(found[0])} twice; remove one, or pass -n")
    listed = ", ".join(map(name_of, found or objects.every("Deployment")))
    if not listed:
        raise Refusal(f"{objects.where} holds no Deployment")
    raise Refusal(f"say which of {listed} in {objects.where} to attach, as deployment/NAME")


def _kustomization(files: set[str]) -> Json:
    def targeted(file: str) -> Json:
        _, kind, name = file.removesuffix(".yaml").split("-", 2)
        return {"path": file, "target": {"kind": _PATCHED[kind], "name": name}}

    listed = sorted(files - {"kustomization.yaml", _NAME_REFERENCES})
    # These go first, since a merge changes the order of the containers.
    patches = [targeted(name) for name in listed if name.startswith(_JSON_PATCHES)]
    return {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "resources": [name for name in listed if not name.startswith(("patch-", *_JSON_PATCHES))],
        "patches": patches + [{"path": name} for name in listed if name.startswith("patch-")],
        "configurations": [_NAME_REFERENCES],
    }


def _name_references() -> Json:
    """The fields that must follow a namePrefix or nameSuffix, beyond those that Kustomize knows."""
    label = names.SCHEDULER_LABEL.replace("/", "\\/")
    metric_paths = (
        "spec/metrics/object/describedObject/name",
        f"spec/metrics/external/metric/selector/matchLabels/{names.GROUP_SELECTOR_KEY}",
    )
    label_paths = (f"metadata/labels/{label}", f"spec/template/metadata/labels/{label}")
    return {
        "nameReference": [
            {
                "kind": "Deployment",
                "fieldSpecs": [{"kind": "HorizontalPodAutoscaler", "path": path} for path in metric_paths],
            },
            {
                "kind": "Service",
                "version": "v1",
                "fieldSpecs": [{"kind": "Deployment", "path": path} for path in label_paths],
            },
        ]
    }
