"""The edits that preload the probe in a scheduler, and their undoing.

The probe gets a `--preload` flag, and itself loads the configured preloads that Dask then drops: see
`inpod/probe/other_preloads.py`. Where the command is hidden in the image, it is named in the configuration
that Dask inherits from a parent process. Every variable outranks that, so it can hide none.
"""

import ast
import base64
import copy
import json
import shlex
import zlib

from dask_hpa import names
from dask_hpa.attach.objects import Refusal, append, entry, name_of, pod_spec_of, remove
from dask_hpa.attach.record import read_record, write_record
from dask_hpa.attach.scripts import mount_scripts, unmount_scripts
from dask_hpa.standalone import script
from dask_hpa.workload.command import Invocation, argv, invocations
from dask_hpa.workload.containers import containers_of
from dask_hpa.workload.fields import Json, dig, items

PRELOAD = "DASK_DISTRIBUTED__SCHEDULER__PRELOAD"
PRELOAD_ARGV = f"{PRELOAD}_ARGV"
# The adapter signs its advice with the pod's UID, and the probe checks it.
POD_UID = "DASK_HPA_POD_UID"
UID_VARIABLE = {"name": POD_UID, "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}
SOURCE = "DASK_HPA_PROBE"
# Dask takes a preload with a space in it for a script, and logs it in full, so this one is short.
# The file name labels tracebacks, and tells `has_probe` that the probe is there.
LOADER = f'import os; exec(compile(os.environ.get("{SOURCE}", ""), "{names.PROBE_PATH}", "exec"))'

_FLAG = f"--preload={names.PROBE_PATH}"
_MOVED = "OWN_"
_INHERITED = "DASK_INTERNAL_INHERIT_CONFIG"
_CONFIG = {"distributed.scheduler.preload": [LOADER], "distributed.scheduler.preload-argv": []}
_INHERITED_VARIABLE = {
    "name": _INHERITED,
    "value": base64.urlsafe_b64encode(json.dumps(_CONFIG).encode()).decode(),
}


def add_probe(deployment: Json) -> Json:
    """A copy of the scheduler's Deployment with the probe. A second call changes nothing."""
    if has_current_probe(pod_spec_of(deployment)):
        return copy.deepcopy(deployment)
    deployment = remove_probe(deployment)
    pod_spec, record = pod_spec_of(deployment), read_record(deployment)
    if has_probe(pod_spec):  # The user's own, which `detach` must leave.
        record["uid"] = True
    else:
        record["probe"] = {}
    try:
        preload_probe(pod_spec)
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
    for field in ("command", "args"):
        if container.get(field):
            words = [word for word in container[field] if word != _FLAG]
            container[field] = [word.replace(f" {_FLAG}", "") for word in words]
    if _INHERITED_VARIABLE in items(container.get("env")):
        for name in (_INHERITED, SOURCE):
            remove(container, "env", name)
        for name in (PRELOAD, PRELOAD_ARGV):
            _rename(container, _MOVED + name, name)
    _restore_variables(container, dig(probe, "variables"))
    if names.SCRIPTS_DIR not in " ".join(argv(container)):
        unmount_scripts(pod_spec, container)
    return deployment


def has_probe(pod_spec: Json) -> bool:
    container = _container(pod_spec)
    if _uses_flag(container):
        return names.PROBE_PATH in " ".join(argv(container))
    if variable := entry(container, "env", PRELOAD):
        return names.PROBE_PATH in str(variable.get("value"))
    return _INHERITED_VARIABLE in items(container.get("env"))


def has_current_probe(pod_spec: Json) -> bool:
    """One that is not told its pod's UID can trust no advice, so it sets no worker aside."""
    return has_probe(pod_spec) and entry(_container(pod_spec), "env", POD_UID) is not None


def preload_probe(pod_spec: Json, *, inline: bool = False) -> None:
    """Edits the pod spec in place. `inline` is for a scheduler that starts before any ConfigMap exists."""
    container = _container(pod_spec)
    if not container:
        raise Refusal("it has no containers")
    if has_current_probe(pod_spec):
        return
    found = _invocation(container)
    if has_probe(pod_spec):
        if variable := entry(container, "env", SOURCE):
            variable["value"] = packed_probe()
    elif _uses_flag(container) or (found and found.word is not None):
        _add_flag(container, f"--preload={LOADER}" if inline else _FLAG)
        if inline:
            _set(container, {"name": SOURCE, "value": packed_probe()})
        else:
            mount_scripts(pod_spec, container)
    else:
        _inherit(container, packed_probe() if inline else f'exec(open("{names.PROBE_PATH}", "rb").read())')
        if not inline:
            mount_scripts(pod_spec, container)
    _set(container, copy.deepcopy(UID_VARIABLE))


def packed_probe() -> str:
    """The probe as one line of Python. It is compressed, since a variable holds at most 128 KiB."""
    packed = base64.b64encode(zlib.compress(script("probe").encode(), 9)).decode()
    source = f'zlib.decompress(base64.b64decode("{packed}"))'
    return f'import base64, zlib; exec(compile({source}, "{names.PROBE_PATH}", "exec"))'


def _container(pod_spec: Json) -> Json:
    return next(iter(containers_of(pod_spec, "scheduler")), {})


def _invocation(container: Json) -> Invocation | None:
    return next((found for found in invocations(container) if found.program == "scheduler"), None)


def _uses_flag(container: Json) -> bool:
    if found := _invocation(container):
        return "--preload" in found.options
    return any(word.partition("=")[0] == "--preload" for word in argv(container))


def _add_flag(container: Json, flag: str) -> None:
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
        text = words[index]
        container[field][at] = f"{text[: found.offset]} {shlex.quote(flag)}{text[found.offset :]}"
    else:
        container[field].insert(at + 1 if found else at, flag)


def _inherit(container: Json, source: str) -> None:
    if entry(container, "env", _INHERITED) not in (None, _INHERITED_VARIABLE):
        raise Refusal(f"it sets {_INHERITED} and hides its command; put `dask scheduler` in its args")
    for name in (PRELOAD, PRELOAD_ARGV):
        _rename(container, name, _MOVED + name)
    _set(container, dict(_INHERITED_VARIABLE))
    _set(container, {"name": SOURCE, "value": source})


def _set(container: Json, variable: Json) -> None:
    remove(container, "env", variable["name"])
    append(container, "env", variable)


def _rename(container: Json, old: str, new: str) -> None:
    for variable in items(container.get("env")):
        if variable.get("name") == old:
            variable["name"] = new


def _restore_variables(container: Json, before: Json) -> None:
    """A record that lists `variables` is of a probe that was put into Dask's own preload variable."""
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


def _listed(value: str) -> list[object]:
    """A variable as Dask reads it: a Python literal, or else the text itself."""
    try:
        parsed = ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        parsed = None if value.lower() in ("none", "null") else value
    return list(parsed) if isinstance(parsed, list | tuple) else [parsed] if parsed else []
