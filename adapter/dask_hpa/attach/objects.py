"""Reading and editing Kubernetes objects as plain dicts, where any field may be absent or null."""

import json

from dask_hpa.workload.fields import Json, dig, items, mapping

MANAGED_BY = {"app.kubernetes.io/managed-by": "dask-hpa"}
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class Refusal(Exception):
    """Why a command won't go ahead: the object, the cause and the cure."""


def section(parent: Json, *keys: str) -> Json:
    """The dict at that path, made if need be."""
    for key in keys:
        if not isinstance(parent.get(key), dict):
            parent[key] = {}
        parent = parent[key]
    return parent


def restore(parent: Json, key: str, value: object) -> None:
    """Set the field, or drop it if there is nothing to hold."""
    if value in (None, {}, []):
        parent.pop(key, None)
    else:
        parent[key] = value


def discard(parent: Json, field: str, key: str) -> None:
    restore(parent, field, {name: value for name, value in dig(parent, field).items() if name != key})


def entry(parent: Json, field: str, value: str, key: str = "name") -> Json | None:
    """The last match, as that is the one that counts among variables."""
    return next((item for item in reversed(items(parent.get(field))) if item.get(key) == value), None)


def append(parent: Json, field: str, item: Json) -> None:
    parent[field] = [*(parent.get(field) or ()), item]


def remove(parent: Json, field: str, name: str) -> None:
    if entry(parent, field, name):
        restore(parent, field, [item for item in parent[field] if mapping(item).get("name") != name])


def name_of(thing: Json) -> str:
    return str(dig(thing, "metadata").get("name"))


def namespace_of(thing: Json) -> str | None:
    found = dig(thing, "metadata").get("namespace")
    return str(found) if found else None


def labels_of(thing: Json) -> Json:
    return dig(thing, "metadata", "labels")


def annotations_of(thing: Json) -> Json:
    return dig(thing, "metadata", "annotations")


def annotate(thing: Json, key: str, value: str | None) -> None:
    if value is None:
        discard(thing["metadata"], "annotations", key)
    else:
        section(thing, "metadata", "annotations")[key] = value


def json_in(thing: Json, annotation: str) -> Json:
    """Empty unless the annotation holds a JSON object."""
    try:
        return mapping(json.loads(annotations_of(thing)[annotation]))
    except (KeyError, ValueError, TypeError, RecursionError):
        return {}


def compact(value: Json) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def pod_spec_of(deployment: Json) -> Json:
    return dig(deployment, "spec", "template", "spec")


def pod_labels_of(deployment: Json) -> Json:
    return dig(deployment, "spec", "template", "metadata", "labels")


def owner_of(thing: Json, kind: str) -> str | None:
    owner = entry(dig(thing, "metadata"), "ownerReferences", kind, key="kind")
    return str(owner.get("name")) if owner else None


def is_ours(thing: Json) -> bool:
    return MANAGED_BY.items() <= labels_of(thing).items()


def selects(selector: Json, labels: Json) -> bool:
    def holds(term: Json) -> bool:
        key, operator = str(term.get("key")), term.get("operator")
        listed = term["values"] if isinstance(term.get("values"), list) else ()
        present = key in labels and (operator in ("Exists", "DoesNotExist") or labels[key] in listed)
        return present == (operator in ("In", "Exists"))

    equal, terms = dig(selector, "matchLabels"), items(selector.get("matchExpressions"))
    return bool(equal or terms) and equal.items() <= labels.items() and all(map(holds, terms))


def new_deployment(metadata: Json, selector: Json, template: Json, replicas: int | None = None) -> Json:
    """Marked as ours. Unless `metadata` has labels, it gets those of its pods."""
    spec = {"selector": {"matchLabels": selector}, "template": template}
    restore(spec, "replicas", replicas)
    metadata = metadata | {"labels": metadata.get("labels", labels_of(template)) | MANAGED_BY}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def reference(owner: Json) -> Json:
    kind = {key: owner[key] for key in ("apiVersion", "kind")}
    return kind | {"name": name_of(owner), "uid": owner["metadata"]["uid"]}
