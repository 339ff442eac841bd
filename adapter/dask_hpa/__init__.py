"""Dask autoscaling with the Kubernetes HPA."""
