"""The edits that make a Deployment a worker group, and their undoing."""

import copy
from typing import Any

from dask_hpa import names
from dask_hpa.attach.hook import AUTO, GRACE, Hook, interpreter_for, liveness_of, read_hook, told_grace
from dask_hpa.attach.objects import (
    Refusal,
    annotate,
    annotations_of,
    append,
    discard,
    entry,
    name_of,
    pod_spec_of,
    remove,
    restore,
    section,
)
from dask_hpa.attach.options import Options
from dask_hpa.attach.record import noting, read_record, restore_settings, write_record
from dask_hpa.attach.scripts import mount_scripts, unmount_scripts
from dask_hpa.attach.sidecars import keep_sidecars, restore_sidecars
from dask_hpa.workload.command import argv
from dask_hpa.workload.containers import containers_of, drains, has_drain, pre_stop, worker_container
from dask_hpa.workload.fields import Json, dig, items

DEFAULT_GRACE = 600
_OURS = (names.SCALE_TO_ZERO, names.PREFER)  # Every attach sets or removes these.
_NONE = (0, "0", "0%")
_POD_FIELDS = {names.POD_NAME_ENV: "metadata.name", names.POD_IP_ENV: "status.podIP"}


def attach_workers(deployment: Json, scheduler: str, *, scale_to_zero: bool = False, **options: Any) -> Json:
    """A copy with the label, the drain and a rollout with no surge. A second call changes nothing."""
    deployment = copy.deepcopy(deployment)
    mark_group(deployment, scheduler, scale_to_zero=scale_to_zero)
    fit_pods(deployment, scheduler, Options(**options))
    return deployment


def mark_group(deployment: Json, scheduler: str, *, scale_to_zero: bool) -> None:
    """Edits in place the Deployment's own label and annotations, which restarts nothing."""
    pod_spec = pod_spec_of(deployment)
    if not (workers := containers_of(pod_spec, "worker")):
        raise Refusal(f"deployment/{name_of(deployment)} has no containers")
    as_found = {
        "grace": pod_spec.get(GRACE),
        "strategy": deployment["spec"].get("strategy"),
        "sleeps": {c.get("name"): pre_stop(c) for c in workers if "sleep" in pre_stop(c)},
    }
    restore(as_found, "own", {key: text for key, text in annotations_of(deployment).items() if key in _OURS})
    write_record(deployment, {"workers": as_found} | read_record(deployment))
    section(deployment, "metadata", "labels")[names.SCHEDULER_LABEL] = scheduler
    annotate(deployment, names.SCALE_TO_ZERO, "true" if scale_to_zero else None)


def fit_pods(deployment: Json, scheduler: str, options: Options, *, in_mesh: bool = False) -> None:
    """Edits the template and the strategy in place, after `mark_group`.

    Pods that restart anyway are made ready for a mesh; others only if they are seen to be `in_mesh`.
    """
    spec, pod_spec = deployment["spec"], pod_spec_of(deployment)
    with noting(deployment) as record:
        # What the user has changed since is what `detach` must bring back.
        if _grace_is_users(pod_spec):
            record["grace"] = pod_spec.get(GRACE)
        record["strategy"] = _users_strategy(spec, dig(record, "strategy"))
        if options.native_sidecars:
            keep_sidecars(deployment, record, meshes=in_mesh or not has_drain(pod_spec))

    section(spec, "template", "metadata", "labels")[names.SCHEDULER_LABEL] = scheduler
    grace, present = options.grace, pod_spec.get(GRACE) or 0
    if grace is None:
        grace = present if present and has_drain(pod_spec) else max(present, DEFAULT_GRACE)
    pod_spec[GRACE] = grace
    try:
        for container in containers_of(pod_spec, "worker"):
            _add_drain(pod_spec, container, grace, options.python)
    except Refusal as refusal:
        raise Refusal(f"deployment/{name_of(deployment)}: {refusal}") from None

    # The HPA would adopt a surge as the group's size. Recreate would leave data with nowhere to go.
    section(spec, "strategy")["type"] = "RollingUpdate"
    rolling = section(spec, "strategy", "rollingUpdate")
    rolling["maxSurge"] = 0
    if rolling.get("maxUnavailable") in _NONE:
        rolling["maxUnavailable"] = 1


def detach_workers(deployment: Json) -> Json:
    """A copy without what `attach_workers` put in. Whatever the user has changed since then stays."""
    deployment = copy.deepcopy(deployment)
    spec, pod_spec, record = deployment["spec"], pod_spec_of(deployment), read_record(deployment)
    before = dig(record, "workers")
    record.pop("workers", None)
    write_record(deployment, record)
    restore_settings(deployment, before)
    restore_sidecars(deployment, before)
    for key in _OURS:
        annotate(deployment, key, dig(before, "own").get(key))
    discard(deployment["metadata"], "labels", names.SCHEDULER_LABEL)
    if names.SCHEDULER_LABEL not in dig(spec, "selector", "matchLabels"):
        discard(section(spec, "template", "metadata"), "labels", names.SCHEDULER_LABEL)

    grace_is_ours = has_drain(pod_spec) and not _grace_is_users(pod_spec)
    for container in filter(drains, items(pod_spec.get("containers"))):
        _remove_drain(pod_spec, container, dig(before, "sleeps", container["name"]))
    if before:
        if grace_is_ours and not has_drain(pod_spec):
            restore(pod_spec, GRACE, before.get("grace"))
        restore(spec, "strategy", _users_strategy(spec, dig(before, "strategy")))
    return deployment


def _grace_is_users(pod_spec: Json) -> bool:
    """The hook shows the grace period that attach set."""
    return told_grace(pre_stop(worker_container(pod_spec))) not in (None, pod_spec.get(GRACE))


def _users_strategy(spec: Json, original: Json) -> Json | None:
    """The present strategy, with the `original` value of each field that is still as attach left it."""
    strategy, was = copy.deepcopy(dig(spec, "strategy")), dig(original, "rollingUpdate")
    rolling = dig(strategy, "rollingUpdate")
    if rolling.get("maxSurge") != 0:
        return strategy or None
    as_left = (1,) if was.get("maxUnavailable") in _NONE else (None, was.get("maxUnavailable", "25%"))
    if rolling.get("maxUnavailable") in as_left:
        return original or None
    restore(rolling, "maxSurge", was.get("maxSurge"))
    return strategy


def _add_drain(pod_spec: Json, container: Json, grace: int, python: str | None) -> None:
    """A hook keeps its interpreter, unless `python` names another."""
    hook = read_hook(pre_stop(container))
    if hook is None and python:
        raise Refusal("its preStop hook runs the drain in a way of your own, so change the interpreter there")
    if hook:
        python = python or hook.python or interpreter_for(container)
        renewed = Hook(hook.own, python)
        section(container, "lifecycle")["preStop"] = {"exec": {"command": renewed.command(grace)}}
        if renewed != hook or python == AUTO:
            _pass_liveness(container)
    mount_scripts(pod_spec, container)
    for variable, field in _POD_FIELDS.items():
        if not entry(container, "env", variable):
            append(container, "env", {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": field}}})


def _pass_liveness(container: Json) -> None:
    probe = liveness_of(container)
    if (entry(container, "env", names.LIVENESS_ENV) or {}).get("value") != probe:
        remove(container, "env", names.LIVENESS_ENV)
        if probe:
            append(container, "env", {"name": names.LIVENESS_ENV, "value": probe})


def _remove_drain(pod_spec: Json, container: Json, sleep: Json) -> None:
    hook = read_hook(pre_stop(container))
    if hook is None:
        return
    if not hook.own:
        discard(container, "lifecycle", "preStop")
    elif sleep and hook.own[0] == "sleep":
        container["lifecycle"]["preStop"] = sleep
    else:
        container["lifecycle"]["preStop"] = {"exec": {"command": list(hook.own)}}
    unmount_scripts(pod_spec, container)
    remove(container, "env", names.LIVENESS_ENV)
    texts = [*argv(container), *(str(variable.get("value")) for variable in items(container.get("env")))]
    for variable in _POD_FIELDS:
        if not any(variable in text for text in texts):  # The user's command may have come to rely on it.
            remove(container, "env", variable)
