"""The types of the fields that `attach` reads or edits. No API server has checked a file."""

from typing import Any

import msgspec

from dask_hpa.attach.objects import Refusal
from dask_hpa.report.fetch import OBJECT_NAME
from dask_hpa.workload.fields import Json, dig


def _object(required: Json, **optional: Any) -> Any:
    others = [(name, kind | None, None) for name, kind in optional.items()]
    return msgspec.defstruct("Object", [*required.items(), *others])


def _list_of(kind: object) -> Any:
    return list[kind]  # type: ignore[valid-type]


_Word = str | int | float  # Kustomize passes a bare number on, so it is for the cluster to refuse.
_Words = dict[str, _Word | bool | None]
_Action = _object({}, exec=_object({}, command=list[_Word]), sleep=_object({"seconds": int}), httpGet=Json)
_Container = _object(
    {"name": str},
    command=list[str],
    args=list[_Word],
    env=_list_of(_object({"name": str}, value=_Word | bool, valueFrom=Json)),
    volumeMounts=_list_of(_object({"name": str, "mountPath": str})),
    lifecycle=_object({}, preStop=_Action),
    livenessProbe=_Action,
)
_Pod = _object(
    {"containers": _list_of(_Container)},
    volumes=_list_of(_object({"name": str})),
    terminationGracePeriodSeconds=int,
)
_Metadata = _object({}, namespace=_Word, labels=_Words, annotations=_Words)
_Spec = _object(
    {"template": _object({"spec": _Pod}, metadata=_Metadata), "selector": Json},
    replicas=int | float,
    strategy=_object({}, type=str, rollingUpdate=_object({}, maxSurge=int | str, maxUnavailable=int | str)),
)
_Deployment = _object({"apiVersion": str, "metadata": _Metadata, "spec": _Spec})


def check_deployment(deployment: Json, source: str) -> None:
    name = dig(deployment, "metadata").get("name")
    if not isinstance(name, str) or not OBJECT_NAME.fullmatch(name):
        raise Refusal(f'{source}: "{name}" is not a valid name for a Deployment')
    try:
        msgspec.convert(deployment, _Deployment)
    except msgspec.ValidationError as error:
        raise Refusal(
            f"{source}: deployment/{name} is not a valid Deployment: {error}; correct that field"
        ) from None
