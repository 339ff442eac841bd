"""What `attach`, `detach` and `doctor` compute. Nothing here prints."""

from dask_hpa.onboarding.autoscalers import horizontal_autoscaler
from dask_hpa.onboarding.objects import Refusal
from dask_hpa.onboarding.scheduler import add_probe, has_probe, remove_probe
from dask_hpa.onboarding.scripts import scripts_config_map
from dask_hpa.onboarding.workers import attach_workers, detach_workers

__all__ = [
    "Refusal",
    "add_probe",
    "attach_workers",
    "detach_workers",
    "has_probe",
    "horizontal_autoscaler",
    "remove_probe",
    "scripts_config_map",
]
