"""What the backend adds to the `spec.config` of a DaskCluster, from which Gateway makes the scheduler."""

from dask_hpa.attach.objects import Refusal, append, section
from dask_hpa.attach.scheduler import LOADER, SOURCE, UID_VARIABLE, packed_probe
from dask_hpa.workload.fields import Json, dig

# The adapter leaves a DaskCluster with this key to its Deployment: see platforms/gateway.py.
RECORD = "dask_hpa"
VERSION = 1
_LIMIT = "cluster_max_workers"


def preload_probe(config: Json) -> None:
    """The probe travels in the pod, since a ConfigMap would have no owner until that pod exists."""
    config["scheduler_cmd"] = [*config["scheduler_cmd"], f"--preload={LOADER}"]
    config["scheduler_extra_container_config"] = dict(config["scheduler_extra_container_config"])
    for variable in ({"name": SOURCE, "value": packed_probe()}, UID_VARIABLE):
        append(section(config, "scheduler_extra_container_config"), "env", variable)


def take_over(config: Json) -> None:
    """Edits a new cluster's configuration in place."""
    # After a rollback, Gateway's own backend would make the scheduler's huge count of pods, up to this limit.
    config[RECORD], config[_LIMIT] = {"version": VERSION, "max_workers": config[_LIMIT]}, 0


def is_taken_over(config: Json) -> bool:
    return RECORD in config


def with_true_limit(config: Json) -> Json:
    return config | {_LIMIT: dig(config, RECORD).get("max_workers")}


def check_version(config: Json) -> None:
    if dig(config, RECORD).get("version") != VERSION:
        raise Refusal("a newer dask-hpa made it; upgrade Gateway's server, or start a new cluster")
