"""Kustomize patches that hold only our changes, so that later edits to the base still count."""

import copy

from dask_hpa.attach.objects import pod_spec_of
from dask_hpa.workload.fields import Json, items

_MERGE_KEYS = {"containers": "name", "env": "name", "volumes": "name", "volumeMounts": "mountPath"}
_POD = "/spec/template/spec"


def deployment_patches(before: Json, after: Json) -> tuple[list[Json], Json]:
    """A JSON patch, and the strategic merge patch that follows it.

    The second would have to copy a whole command or container to change it. So the first does that, and
    tests the base before each step, so that a build fails if the base no longer fits.
    """
    before = copy.deepcopy(before)
    old, new = pod_spec_of(before), pod_spec_of(after)
    steps = _move_sidecars(old, new)
    for index, (container, wanted) in enumerate(zip(old["containers"], new["containers"], strict=True)):
        for field in ("command", "args"):
            if container.get(field) != wanted.get(field):
                steps += _edit_words(f"{_POD}/containers/{index}/{field}", container[field], wanted[field])
                container[field] = wanted[field]
    return steps, _difference(before, after)


def _move_sidecars(old: Json, new: Json) -> list[Json]:
    steps: list[Json] = []
    staying = [container["name"] for container in new["containers"]]
    for sidecar in [container for container in old["containers"] if container["name"] not in staying]:
        place, ahead = (
            f"{_POD}/containers/{old['containers'].index(sidecar)}",
            old.get("initContainers") or [],
        )
        if not ahead:
            steps.append({"op": "add", "path": f"{_POD}/initContainers", "value": []})
        steps += [
            {"op": "test", "path": f"{place}/name", "value": sidecar["name"]},
            {"op": "add", "path": f"{place}/restartPolicy", "value": "Always"},
            {"op": "move", "from": place, "path": f"{_POD}/initContainers/-"},
        ]
        old["containers"].remove(sidecar)
        old["initContainers"] = [*ahead, sidecar | {"restartPolicy": "Always"}]
    return steps


def _edit_words(path: str, old: list[object], new: list[object]) -> list[Json]:
    """One word was inserted or changed."""
    at = next((n for n, word in enumerate(old) if word != new[n]), len(old))
    inserted = len(new) > len(old)
    known = max(at - 1, 0) if inserted else at
    return [
        {"op": "test", "path": f"{path}/{known}", "value": old[known]},
        {"op": "add" if inserted else "replace", "path": f"{path}/{at}", "value": new[at]},
    ]


def _difference(before: Json, after: Json) -> Json:
    patch: Json = dict.fromkeys(key for key in before if key not in after and before[key])
    for key, value in after.items():
        old = before.get(key)
        if value == old:
            continue
        if isinstance(value, dict) and isinstance(old, dict):
            patch[key] = _difference(old, value)
        elif merge_key := _MERGE_KEYS.get(key):
            known = {item.get(merge_key): item for item in items(old)}
            patch[key] = [
                {merge_key: item[merge_key]} | _difference(known.get(item[merge_key], {}), item)
                for item in value
                if item not in items(old)
            ]
            kept = {item.get(merge_key) for item in value}
            patch[key] += [{merge_key: name, "$patch": "delete"} for name in known if name not in kept]
        else:
            patch[key] = value
    return patch
