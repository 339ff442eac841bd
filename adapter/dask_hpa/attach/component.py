"""`attach` for files: the same changes, as a Kustomize component."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from dask_hpa import names
from dask_hpa.attach.draft import NO_PROBE, draft, scheduler_for
from dask_hpa.attach.manifests import read_manifests, to_yaml
from dask_hpa.attach.namespace import NamespaceObjects
from dask_hpa.attach.objects import Refusal, annotations_of, name_of, namespace_of, pod_spec_of, section
from dask_hpa.attach.options import Options
from dask_hpa.attach.pace import Pace
from dask_hpa.attach.patches import deployment_patches
from dask_hpa.attach.plan import Phase, Plan
from dask_hpa.attach.record import noted, settings_set
from dask_hpa.attach.schema import check_deployment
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
    files: NamespaceObjects, name: str | None, options: Options, folder: Path
) -> tuple[str, Plan]:
    """The group's name and its changes. With no name, the files must hold one worker Deployment."""
    for thing in files.listed:  # An export from a cluster must not make the HPA belong to that one object.
        dig(thing, "metadata").pop("uid", None)
    deployment, source = _target(files, name), files.where
    check_deployment(deployment, source)
    objects, name = files.within(namespace_of(deployment) or files.namespace), name_of(deployment)
    scheduler = scheduler_for(objects, deployment, options)
    for edited in objects.behind(scheduler):
        check_deployment(edited, source)
    if names.ATTACHED in annotations_of(deployment) or objects.autoscalers(deployment):
        raise Refusal(
            f"deployment/{name} in {source} is attached or has an autoscaler already; "
            "pass the manifests as they are without the component, and without an HPA for it"
        )
    pace = None
    if patch := _written(folder, name, "patch-deployment", "deployment"):
        autoscaler = _written(folder, name, "scaledobject", "horizontalpodautoscaler")
        annotations = annotations_of(deployment) | annotations_of(patch)
        pace = Pace.of({"metadata": {"name": name, "annotations": annotations}}, autoscaler)
        options = replace(options, settings={**settings_set(patch), **options.settings})
        if options.probe is None and NO_PROBE in noted(patch):
            options = replace(options, probe=False)
    plan = draft(objects, deployment, options, pace)
    if not objects.find("Service", scheduler):
        plan.notes.append(f"{source} doesn't hold the scheduler's Service, so its name was not checked")
    return name, plan


def write_component(
    folder: Path, group: str, plan: Plan, patches: Mapping[str, list[Json]] = {}
) -> list[Path]:
    """Groups written to one folder make one component, with one copy of the scripts."""
    files: dict[str, object] = {_NAME_REFERENCES: _name_references(), **patches}
    for change in plan.changes:
        assert change.after is not None
        stem = f"{change.kind.lower()}-{change.name}"
        if change.before is None:
            if change.kind in ("HorizontalPodAutoscaler", "ScaledObject"):
                section(change.after, "metadata", "annotations").update(_NO_HEALTH_CHECK)
            files[f"{stem}.yaml"] = change.after
            continue
        steps, patch = deployment_patches(change.before, change.after)
        if steps:
            files[f"steps-{stem}.yaml"] = steps
        if change.name == group:  # Or each sync would undo the HPA's work.
            patch.setdefault("spec", {})["replicas"] = None
        own = change.before["metadata"]
        identity = {key: own[key] for key in ("name", "namespace") if own.get(key)}
        head = {"apiVersion": change.before["apiVersion"], "kind": change.kind}
        metadata = identity | patch.pop("metadata", {})
        files[f"patch-{stem}.yaml"] = head | {"metadata": metadata} | patch

    try:
        ours = {file.name for file in folder.glob("*.yaml") if _is_ours(file)}
        for name in (*files, "kustomization.yaml", "kustomization.yml", "Kustomization"):
            if name not in ours and (folder / name).exists():
                raise Refusal(f"{folder / name} was not written by attach; choose another --output-dir")
        _refuse_other_namespace(folder, plan)
        replaced = {f"{kind}-{group}.yaml" for kind in _AUTOSCALERS}
        replaced |= {f"steps-{name.removeprefix('patch-')}" for name in files}
        stale = replaced & ours - files.keys()
        files["kustomization.yaml"] = _kustomization((ours | files.keys()) - stale)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_text(HEADER + to_yaml(content), encoding="utf-8")
        for name in stale:
            (folder / name).unlink()
    except OSError as error:
        raise Refusal(f"can't write the component to {folder}: {error}") from error
    return [folder / name for name in sorted(files)]


def _is_ours(file: Path) -> bool:
    return file.read_text(errors="replace").startswith(HEADER)


def _written(folder: Path, name: str, *kinds: str) -> Json | None:
    """The object in the first of these files that an earlier run wrote."""
    for file in (folder / f"{kind}-{name}.yaml" for kind in kinds):
        try:
            if file.exists() and _is_ours(file):
                return next(iter(read_manifests(file.read_bytes(), str(file))), None)
        except OSError as error:
            raise Refusal(f"can't read {file}: {error}") from error
    return None


def _refuse_other_namespace(folder: Path, plan: Plan) -> None:
    for change in plan.of(Phase.SCRIPTS):
        try:
            earlier = _written(folder, change.name, "configmap")
        except Refusal:  # A merge may have broken it, and it is about to be written anew.
            return
        if earlier and namespace_of(earlier) != namespace_of(change.after or {}):
            raise Refusal(f"{folder} holds the component of another namespace; use one folder for each")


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
