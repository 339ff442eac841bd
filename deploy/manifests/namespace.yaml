apiVersion: v1
kind: Namespace
metadata:
  name: dask-hpa
  labels:
    pod-security.kubernetes.io/enforce: restricted
