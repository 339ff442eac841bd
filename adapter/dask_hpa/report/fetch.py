"""Reads the adapter's report through whichever aggregated API it owns."""

import math
import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from dask_hpa import names
from dask_hpa.kube.client import Kube, KubeError, Params, path
from dask_hpa.model.status import Report
from dask_hpa.text import printable

Api = Literal["custom", "external", "status"]
Standing = Literal["ours", "foreign", "absent", "unavailable"]

API_VERSIONS: dict[Api, str] = {
    "custom": f"{names.CUSTOM_API}/v1beta2",
    "external": f"{names.EXTERNAL_API}/v1beta1",
    "status": f"{names.STATUS_API}/v1",
}
OBJECT_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
GROUP_NAME = re.compile(rf"([a-z]+:)?{OBJECT_NAME.pattern}")  # A prefix marks one that is no Deployment.
_LONGEST_LABEL = 63


class NotInstalled(KubeError):
    """No API of this cluster leads to the adapter."""


class NoSuchGroup(KubeError):
    """The adapter answered, and has no group of that name."""


async def fetch_report(
    kube: Kube, namespace: str | None, name: str | None = None, *, pods: bool = False, **past: float
) -> Report:
    """One group, one namespace's groups, or with no namespace all of them. Lists have `pods` on request.

    `past` may ask for the seconds of `history` to give, the usage `since` so many ago, and `former` groups.

    Raises KubeError: NotInstalled, NoSuchGroup, code 403 without the rights, or another when it is down.
    """
    for part, form in ((namespace, OBJECT_NAME), (name, GROUP_NAME)):
        if part is not None and not form.fullmatch(part):
            raise KubeError(f'"{printable(part, 80)}" is not a Kubernetes name', 400)
    asked = {key: str(math.ceil(value)) for key, value in past.items() if value}
    asked |= {"pods": "true"} if pods else {}
    refusals: dict[Api, KubeError] = {}
    for api, route, params in _routes(namespace, name):
        params = {**(params or {}), **asked}
        try:
            report = msgspec.json.decode(await kube.raw("GET", route, params=params), type=Report)
        except msgspec.DecodeError as error:
            refusals[api] = KubeError(f"its report can't be read ({error}); use the adapter's version", 502)
        except KubeError as error:
            if error.code == 401:
                raise
            refusals[api] = error
        else:
            items = tuple(item for item in report.items if name in (None, item.name))
            if name and not items:
                raise _no_such_group(namespace, name)
            return msgspec.structs.replace(report, items=items)
    raise await _diagnosis(kube, refusals, namespace, name)


async def standing(kube: Kube, api: Api) -> Standing:
    """Who answers on this API. Discovery tells, and unlike APIServices it is open to every user."""
    group, _, _ = API_VERSIONS[api].partition("/")
    try:
        listing = await kube.find(f"/apis/{API_VERSIONS[api]}")
        if listing is None and api == "custom":  # The HPA takes either, and prometheus-adapter has the older.
            listing = await kube.find(f"/apis/{group}/v1beta1")
        if listing is None:  # Another adapter may serve another version.
            return "foreign" if await kube.find(f"/apis/{group}") else "absent"
    except KubeError as error:
        if error.code == 401:
            raise
        return "unavailable"
    served = [str(resource.get("name")).rpartition("/")[2] for resource in listing.get("resources") or ()]
    return "ours" if api == "status" or {names.METRIC, names.REPORT} & set(served) else "foreign"


def _routes(namespace: str | None, name: str | None) -> Iterator[tuple[Api, str, Params | None]]:
    described = f"{name or '*'}/{names.REPORT}"
    yield "custom", path(API_VERSIONS["custom"], "deployments.apps", namespace, described), None
    selectable = name and len(name) <= _LONGEST_LABEL and ":" not in name
    selector = {"labelSelector": f"{names.GROUP_SELECTOR_KEY}={name}"} if selectable else None
    yield "external", path(API_VERSIONS["external"], names.REPORT, namespace), selector
    yield "status", path(API_VERSIONS["status"], "groups", namespace, name or ""), None


async def _diagnosis(
    kube: Kube, refusals: dict[Api, KubeError], namespace: str | None, name: str | None
) -> KubeError:
    if all(error.code == 0 for error in refusals.values()):
        return refusals["custom"]
    # Rights are checked before routing, so a 403 alone doesn't show that an API exists.
    standings = {api: await standing(kube, api) for api in refusals}
    ours = {error.code: error for api, error in refusals.items() if standings[api] == "ours"}
    if name and 404 in ours:
        return NoSuchGroup(str(ours[404]), 404)  # The adapter knows why, such as an unwatched namespace.
    if 403 in ours:
        where = f"in namespace {namespace}" if namespace else "across the cluster (try -n)"
        return KubeError(
            f"you may not read dask-hpa's report {where}; ask for the `view` or `dask-hpa-viewer` role", 403
        )
    for error in ours.values():
        return KubeError(f"dask-hpa gave no report: {error}", error.code)
    if down := [API_VERSIONS[api] for api, state in standings.items() if state == "unavailable"]:
        return KubeError(f"{' and '.join(down)} is unavailable; run `dask-hpa doctor`", 503)
    return NotInstalled(
        "dask-hpa is not installed, or owns no API; install its chart with apis.custom, apis.external "
        "or apis.status set to true",
        404,
    )


def _no_such_group(namespace: str | None, name: str) -> NoSuchGroup:
    where = f" in namespace {namespace}" if namespace else ""
    return NoSuchGroup(
        f"dask-hpa has no group {name}{where}; a group is a Deployment with the label "
        f"{names.SCHEDULER_LABEL}, which `dask-hpa attach` adds",
        404,
    )
