"""The edits that preload the probe in a scheduler, and their undoing.

Dask drops the preload variable when any `--preload` flag is given, so the probe joins whichever is in use.
"""

import ast
import copy
import json
import re

from dask_hpa import names
from dask_hpa.attach.objects import Refusal, append, entry, name_of, pod_spec_of, remove
from dask_hpa.attach.record import read_record, write_record
from dask_hpa.attach.scripts import mount_scripts, unmount_scripts
from dask_hpa.workload.command import Invocation, argv, invocations
from dask_hpa.workload.containers import containers_of
from dask_hpa.workload.fields import Json, dig

PRELOAD = "DASK_DISTRIBUTED__SCHEDULER__PRELOAD"
PRELOAD_ARGV = f"{PRELOAD}_ARGV"
# The adapter signs its advice with the pod's UID, and the probe checks it.
POD_UID = "DASK_HPA_POD_UID"
UID_VARIABLE = {"name": POD_UID, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}
_FLAG = f"--preload={names.PROBE_PATH}"


def add_probe(deployment: Json) -> Json:
    """A copy of the scheduler's Deployment with the probe. A second call changes nothing."""
    deployment = copy.deepcopy(deployment)
    pod_spec, record = pod_spec_of(deployment), read_record(deployment)
    try:
        if not has_probe(pod_spec):
            record["probe"] = {"variables": preload_probe(pod_spec)}
        elif not knows_uid(pod_spec):
            tell_uid(pod_spec)
            record["uid"] = True  # The probe itself may be the user's own.
    except Refusal as refusal:
        raise Refusal(f"deployment/{name_of(deployment)}: {refusal}") from None
    write_record(deployment, record)
    return deployment


def remove_probe(deployment: Json) -> Json:
    """Undo `add_probe`. A probe that the user put there stays."""
    deployment = copy.deepcopy(deployment)
    record, pod_spec = read_record(deployment), pod_spec_of(deployment)
    container = _container(pod_spec)
    probe, uid = record.pop("probe", None), record.pop("uid", None)
    if probe is None and uid is None:
        return deployment
    write_record(deployment, record)
    remove(container, "env", POD_UID)
    if probe is None:
        return deployment
    before = dig(probe, "variables")
    for field in ("command", "args"):
        if container.get(field):
            words = [word for word in container[field] if word != _FLAG]
            container[field] = [word.replace(f" {_FLAG}", "") for word in words]
    if (variable := entry(container, "env", PRELOAD)) and names.PROBE_PATH in variable.get("value", ""):
        others = [item for item in _listed(variable["value"]) if item != names.PROBE_PATH]
        if PRELOAD in before and _listed(before[PRELOAD]) == others:
            variable["value"] = before[PRELOAD]
        elif others:
            variable["value"] = json.dumps(others)
        else:
            remove(container, "env", PRELOAD)
    if PRELOAD_ARGV in before and (arguments := entry(container, "env", PRELOAD_ARGV)):
        arguments["value"] = before[PRELOAD_ARGV]
    if names.SCRIPTS_DIR not in " ".join(argv(container)):
        unmount_scripts(pod_spec, container)
    return deployment


def has_probe(pod_spec: Json) -> bool:
    container = _container(pod_spec)
    if _uses_flag(container):
        return names.PROBE_PATH in " ".join(argv(container))
    return names.PROBE_PATH in str((entry(container, "env", PRELOAD) or {}).get("value"))


def knows_uid(pod_spec: Json) -> bool:
    return entry(_container(pod_spec), "env", POD_UID) is not None


def tell_uid(pod_spec: Json) -> None:
    if not knows_uid(pod_spec):
        append(_container(pod_spec), "env", copy.deepcopy(UID_VARIABLE))


def preloads_may_be_hidden(pod_spec: Json) -> bool:
    """The scheduler may get preloads by a way that the template doesn't show."""
    container = _container(pod_spec)
    found = _invocation(container)
    if _uses_flag(container):
        return False
    unseen_variable = bool(container.get("envFrom")) and not entry(container, "env", PRELOAD)
    return found is None or found.open_ended or unseen_variable


def preload_probe(pod_spec: Json) -> dict[str, str]:
    """Add the probe to this pod spec in place. Returns the earlier values of the variables that changed."""
    container = _container(pod_spec)
    if not container:
        raise Refusal("it has no containers")
    if has_probe(pod_spec):
        return {}
    mount_scripts(pod_spec, container)
    before = {}
    if _uses_flag(container):
        _add_flag(container)
    elif variable := entry(container, "env", PRELOAD):
        before[PRELOAD] = value = str(variable.get("value") or "")
        if variable.get("valueFrom") or re.search(r"\$\(\w+\)", value):
            raise Refusal(
                f"its {PRELOAD} comes from another object or variable, so the probe can't be added to it; "
                "give it a literal value, or pass your preloads with --preload"
            )
        variable["value"] = json.dumps([*_listed(value), names.PROBE_PATH])
    else:
        append(container, "env", {"name": PRELOAD, "value": names.PROBE_PATH})

    # Given one list of arguments for each preload, Dask refuses to start unless the counts match.
    if arguments := entry(container, "env", PRELOAD_ARGV):
        lists = _listed(str(arguments.get("value") or ""))
        if lists and isinstance(lists[0], list):
            before[PRELOAD_ARGV] = arguments["value"]
            arguments["value"] = json.dumps([[], *lists] if _uses_flag(container) else [*lists, []])
    tell_uid(pod_spec)
    return before


def _container(pod_spec: Json) -> Json:
    return next(iter(containers_of(pod_spec, "scheduler")), {})


def _invocation(container: Json) -> Invocation | None:
    return next((found for found in invocations(container) if found.program == "scheduler"), None)


def _uses_flag(container: Json) -> bool:
    if found := _invocation(container):
        return "--preload" in found.options
    return any(word.partition("=")[0] == "--preload" for word in argv(container))


def _add_flag(container: Json) -> None:
    found, words = _invocation(container), argv(container)
    if found is None:  # The image's entrypoint takes these arguments.
        index = next(n for n, word in enumerate(words) if word.partition("=")[0] == "--preload")
    elif found.word is None:
        raise Refusal(
            f"its command is too indirect to edit; add `--preload {names.PROBE_PATH}` to it and mount the "
            f"ConfigMap {names.SCRIPTS_CONFIG_MAP} at {names.SCRIPTS_DIR}"
        )
    else:
        index = found.word
    in_command = len(container.get("command") or ())
    field, at = ("command", index) if index < in_command else ("args", index - in_command)
    if found and found.offset is not None:
        script = words[index]
        container[field][at] = f"{script[: found.offset]} {_FLAG}{script[found.offset :]}"
    else:
        container[field].insert(at + 1 if found else at, _FLAG)


def _listed(value: str) -> list[object]:
    """A variable as Dask reads it: a Python literal, or else the text itself."""
    try:
        parsed = ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        parsed = None if value.lower() in ("none", "null") else value
    return list(parsed) if isinstance(parsed, list | tuple) else [parsed] if parsed else []
