# dask-hpa.yaml is the chart with its default values. `make manifests` renders it again.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - dask-hpa.yaml
