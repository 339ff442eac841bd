"""Dask autoscaling with the Kubernetes HPA."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Refusal", "RequestFailed", "Scaling", "adapt", "explain", "joblib_backend", "prepare", "request"]

if TYPE_CHECKING:
    from dask_hpa.asking import RequestFailed, joblib_backend, request
    from dask_hpa.attach.objects import Refusal
    from dask_hpa.attach.operator.notebook import adapt, explain, prepare
    from dask_hpa.report.display import Scaling
else:

    def __getattr__(name):
        """Loaded on first use, since the server imports this package too."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        asks = name in ("request", "RequestFailed", "joblib_backend")
        module = "asking" if asks else "attach.operator.notebook"
        return getattr(import_module(f"dask_hpa.{module}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
