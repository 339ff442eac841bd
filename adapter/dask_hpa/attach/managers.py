"""The other systems that may manage an object, and so would undo a change to it or miss one."""

from dask_hpa.attach.objects import Refusal, annotations_of, labels_of, name_of, owner_of
from dask_hpa.attach.plan import Plan
from dask_hpa.workload.fields import Json, dig, items


def manager_of(thing: Json) -> str | None:
    """Flux, Argo CD or Helm, if one of them puts back the fields that the object's manifest declares."""
    metadata, labels = dig(thing, "metadata"), labels_of(thing)
    if metadata.get("ownerReferences"):  # The Dask operator copies a cluster's labels to what it makes.
        return None
    if labels.keys() & {"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}:
        return "Flux"
    # Before version 3, Argo CD tracked objects by a label that others use too.
    writers = {fields.get("manager") for fields in items(metadata.get("managedFields"))}
    if "argocd.argoproj.io/tracking-id" in annotations_of(thing) or "argocd-controller" in writers:
        return "Argo CD"
    return "Helm" if labels.get("app.kubernetes.io/managed-by") == "Helm" else None


def refuse_managed(plan: Plan) -> None:
    """An added annotation outlasts a sync. A template would be put back, and its pods restart again."""
    for change in plan.changes:
        before, after = change.before or {}, change.after or {}
        if not (manager := manager_of(before)):
            continue
        if any(before.get(part) != after.get(part) for part in ("spec", "data")):
            raise Refusal(
                f"nothing was changed, since {manager} manages {change} and would put its manifest back; "
                "write the change into your manifests with `dask-hpa attach -f`, as docs/gitops.md shows"
                + plan.wording.or_in_place
            )
        plan.notes.append(f"{manager} manages {change}, and puts back any setting that its manifest declares")


def is_gateways(deployment: Json) -> bool:
    cluster = name_of(deployment).removeprefix("dask-worker-")
    return owner_of(deployment, "Pod") == f"dask-scheduler-{cluster}"


def refuse_gateways(deployment: Json) -> None:
    """Our backend makes each object once, so it would never put back what a command had changed."""
    if is_gateways(deployment):
        raise Refusal(
            f"deployment/{name_of(deployment)} belongs to a Dask Gateway cluster; "
            "use Gateway's cluster.adapt(), cluster.scale() or cluster.shutdown() instead"
        )
