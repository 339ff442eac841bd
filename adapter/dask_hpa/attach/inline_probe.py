"""Preloads the probe from a variable, for a scheduler that starts before any ConfigMap can be made."""

import json
import shlex

from dask_hpa import names
from dask_hpa.attach.objects import append, entry
from dask_hpa.attach.scheduler import PRELOAD, has_probe, preload_probe, tell_uid
from dask_hpa.attach.scripts import mounts_scripts, scripts_config_map, unmount_scripts
from dask_hpa.workload.containers import containers_of
from dask_hpa.workload.fields import Json

SOURCE = "DASK_HPA_PROBE"
# Dask takes a preload with a space in it for a script, and logs it in full, so this one is short.
# The file name labels tracebacks, and tells `has_probe` that the probe is there.
LOADER = f'import os; exec(compile(os.environ.get("{SOURCE}", ""), "{names.PROBE_PATH}", "exec"))'


def inline_probe(pod_spec: Json) -> None:
    """Edits the scheduler's pod spec in place. One that has the probe keeps it."""
    if has_probe(pod_spec) and containers_of(pod_spec, "scheduler"):
        tell_uid(pod_spec)
        return
    was_mounted = mounts_scripts(pod_spec)
    preload_probe(pod_spec)
    container = containers_of(pod_spec, "scheduler")[0]
    if not was_mounted:
        unmount_scripts(pod_spec, container)

    flag, loading = f"--preload={names.PROBE_PATH}", f"--preload={LOADER}"
    for field in container.keys() & {"command", "args"}:
        if container[field]:
            container[field] = [
                loading if word == flag else word.replace(flag, shlex.quote(loading))
                for word in container[field]
            ]
    if variable := entry(container, "env", PRELOAD):
        if variable.get("value") == names.PROBE_PATH:
            variable["value"] = json.dumps([LOADER])
        elif variable.get("value"):
            variable["value"] = variable["value"].replace(json.dumps(names.PROBE_PATH), json.dumps(LOADER))
    source = scripts_config_map()["data"]["probe.py"]
    append(container, "env", {"name": SOURCE, "value": source.replace("$", "$$")})  # Kubernetes expands $.
