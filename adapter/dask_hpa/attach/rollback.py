"""Brings back the annotations that `kubectl rollout undo` takes from a Deployment.

That command replaces all of them with those of the older ReplicaSet. So the autoscaler keeps a copy, and the
record counts attach's edits: a count below the copy's is a rollback, and never the user's own edit.
"""

import copy

from dask_hpa import names
from dask_hpa.attach.objects import Refusal, annotate, annotations_of, compact, json_in
from dask_hpa.attach.record import noted, noting, read_record, settings_set, write_record
from dask_hpa.workload.fields import Json, dig

COPY = "dask-hpa/attached-copy"
_VERSION = 1


def count_edit(before: Json, attached: Json) -> None:
    """Edits `attached` in place, once it has all its annotations."""
    if _edits(before) and _kept(before) != _kept(attached):
        with noting(attached) as record:
            record["edits"] = _edits(before) + 1


def copy_of(attached: Json, autoscaler: Json | None) -> Json:
    """The annotation for the group's autoscaler. One that exists is not edited for no setting at all."""
    if autoscaler and not _kept(attached) and not _saved(autoscaler):
        return {}
    return {COPY: compact({"version": _VERSION, "settings": _kept(attached), "workers": noted(attached)})}


def rolled_back(deployment: Json, autoscaler: Json | None) -> bool:
    try:
        return _edits(deployment) < _count(_saved(autoscaler))
    except Refusal:  # A record of a later version, which `attach` reports.
        return False


def recovered(deployment: Json, autoscaler: Json | None) -> Json:
    """The Deployment with the annotations that attach last gave it, if a rollback took them."""
    if not rolled_back(deployment, autoscaler):
        return deployment
    saved, deployment = _saved(autoscaler), copy.deepcopy(deployment)
    for key, value in (dict.fromkeys(_kept(deployment)) | dig(saved, "settings")).items():
        if key.startswith("dask-hpa/") and isinstance(value, str | None):
            annotate(deployment, key, value)
    write_record(deployment, read_record(deployment) | {"workers": dig(saved, "workers")})
    return deployment


def _kept(deployment: Json) -> Json:
    keys = {names.SCALE_TO_ZERO, names.PREFER, *settings_set(deployment)}
    return {key: value for key, value in annotations_of(deployment).items() if key in keys}


def _saved(autoscaler: Json | None) -> Json:
    saved = json_in(autoscaler or {}, COPY)
    return saved if saved.get("version") == _VERSION else {}


def _edits(deployment: Json) -> int:
    return _count(read_record(deployment))


def _count(record: Json) -> int:
    edits = dig(record, "workers").get("edits")
    return edits if isinstance(edits, int) else int("workers" in record)
