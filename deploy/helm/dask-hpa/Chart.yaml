apiVersion: v2
name: dask-hpa
description: Safe, fast and understandable Dask autoscaling with the Kubernetes HPA
type: application
version: 0.3.0
appVersion: "0.3.0"
keywords: [dask, autoscaling, hpa]
