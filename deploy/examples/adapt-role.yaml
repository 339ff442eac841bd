# What `dask_hpa.adapt` needs in the cluster's namespace. `KubeCluster` has needs of its own.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dask-hpa-adapt
rules:
  - apiGroups: [kubernetes.dask.org]
    resources: [daskclusters]
    verbs: [get]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskworkergroups]
    verbs: [get, list, update]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskautoscalers]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, create, update, delete]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, create, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, create, update]
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [list]
  - apiGroups: [custom.metrics.k8s.io, external.metrics.k8s.io, status.dask-hpa.io]
    resources: [deployments.apps/dask_group_report, dask_group_report, groups]
    verbs: [get, list]
