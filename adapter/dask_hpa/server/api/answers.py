"""The bodies of the metric and report routes, from memory."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import structs

from dask_hpa import clock, names
from dask_hpa.kube.client import Json
from dask_hpa.model.status import Report, Status
from dask_hpa.server.api import selectors
from dask_hpa.server.api.replies import Refusal
from dask_hpa.server.api.review import Access
from dask_hpa.server.learnt.recall import former_groups, in_full
from dask_hpa.server.store import Store, Unknown
from dask_hpa.text import printable


class Answers:
    def __init__(self, store: Store, watched: tuple[str, ...] = ()) -> None:
        self._store, self._watched = store, watched

    def read(self, access: Access, query: Mapping[str, str]) -> Json | Report:
        self._check(access.namespace)
        try:
            selector = selectors.parse(query.get("labelSelector", ""))
            metric_selector = selectors.parse(query.get("metricLabelSelector", ""))
        except selectors.BadSelector as error:
            raise Refusal(400, str(error)) from None
        external = access.group == names.EXTERNAL_API
        if external:  # It has no objects, so its one selector is on the metric's labels.
            selector, metric_selector = selectors.Selector(), selector
            name = metric_selector.pinned(names.GROUP_SELECTOR_KEY)
        else:
            name = None if access.name in ("", "*") else access.name

        groups = self._groups(access.namespace, name)
        if selector.terms:
            groups = [group for group in groups if selector.matches(group.labels)]
        if metric_selector.terms:
            groups = [group for group in groups if metric_selector.matches(_metric_labels(group))]

        if names.METRIC not in (access.resource, access.subresource):
            unfiltered = name is None and not selector.terms and not metric_selector.terms
            former = (
                former_groups(self._store.learnt, access.namespace or None)
                if unfiltered and query.get("former")
                else []
            )
            return self._report(groups, former, name is not None or query.get("pods") == "true", query)
        if not access.namespace:
            raise Refusal(404, f"{names.METRIC} is namespaced; ask under namespaces/NAMESPACE/")
        groups = [group for group in groups if name or group.has_metric]
        if not groups:
            asked = ",".join(filter(None, (query.get("labelSelector"), query.get("metricLabelSelector"))))
            raise Refusal(
                404, f'no worker group in {printable(access.namespace)} matches "{printable(asked)}"'
            )
        return _external(self._store, groups) if external else _custom(self._store, groups, access.version)

    def value(self, namespace: str, name: str) -> int:
        self._check(namespace)
        return _value(self._store, self._groups(namespace, name)[0], clock.now())

    def _report(
        self, groups: list[Status], former: list[Status], full: bool, query: Mapping[str, str]
    ) -> Report:
        now, history, since = clock.now(), _seconds(query, "history"), _seconds(query, "since")

        def shown(listed: list[Status]) -> tuple[Status, ...]:
            listed.sort(key=lambda group: (group.namespace, group.name))
            if not full:
                return tuple(structs.replace(group, pods=()) for group in listed)
            return tuple(in_full(self._store.learnt, group, now, history, since) for group in listed)

        return Report(now, shown(groups), former=shown(former))

    def _check(self, namespace: str) -> None:
        if namespace and self._watched and namespace not in self._watched:
            raise Refusal(
                404,
                f"dask-hpa does not watch the namespace {printable(namespace)}; "
                "add it to the chart's watchNamespaces",
            )
        if not self._store.synced:
            raise Refusal(503, "dask-hpa is starting, and has not yet listed the worker groups")

    def _groups(self, namespace: str, name: str | None) -> list[Status]:
        if name is None:
            return list(self._store.statuses(namespace or None))
        if namespace:
            found = [group] if (group := self._store.get(namespace, name)) else []
        else:
            found = [group for group in self._store.statuses() if group.name == name]
        if not found:
            raise Refusal(
                404,
                f'no worker group "{printable(name)}" in {printable(namespace) or "any namespace"}: '
                f"a group is a Deployment with the label {names.SCHEDULER_LABEL}; see `dask-hpa attach`",
            )
        return found


def _seconds(query: Mapping[str, str], key: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", typed := query.get(key, "0")):
        raise Refusal(400, f'{key} takes whole seconds, not "{printable(typed, 40)}"')
    return int(typed)


def _external(store: Store, groups: list[Status]) -> Json:
    if len(groups) > 1:
        listed = printable(", ".join(sorted(group.name for group in groups)), 120)
        raise Refusal(
            400,
            f"the selector matches {len(groups)} worker groups ({listed}), and an HPA would add them up; "
            f"select one with {names.GROUP_SELECTOR_KEY}=NAME",
        )
    item = {"metricName": names.METRIC, "metricLabels": _metric_labels(groups[0])}
    return _list("ExternalMetricValueList", names.EXTERNAL_API, "v1beta1", [item | _sample(store, groups[0])])


def _custom(store: Store, groups: list[Status], version: str) -> Json:
    metric: Json = {"metric": {"name": names.METRIC, "selector": None}}
    if version == "v1beta1":
        metric = {"metricName": names.METRIC, "selector": None}
    items, refusals = [], []
    for group in groups:
        target = {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "namespace": group.namespace,
            "name": group.name,
        }
        try:
            items.append({"describedObject": target, **metric, **_sample(store, group)})
        except Refusal as refusal:  # These are never summed, so one unknown group need not hide the rest.
            refusals.append(refusal)
    if not items:
        raise refusals[0]
    return _list("MetricValueList", names.CUSTOM_API, version, items)


def _list(kind: str, group: str, version: str, items: list[Json]) -> Json:
    return {"kind": kind, "apiVersion": f"{group}/{version}", "metadata": {}, "items": items}


def _sample(store: Store, group: Status) -> Json:
    now = clock.now()
    value, read_at = _value(store, group, now), now if group.read_at is None else group.read_at
    return {"timestamp": datetime.fromtimestamp(int(read_at), UTC), "value": str(value)}


def _value(store: Store, group: Status, now: float) -> int:
    try:
        return store.hand_out(group, now)
    except Unknown as error:
        raise Refusal(503, printable(str(error), 600)) from None


def _metric_labels(group: Status) -> dict[str, str]:
    return {names.GROUP_SELECTOR_KEY: group.name, "scheduler": group.scheduler}
