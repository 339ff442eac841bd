{{- if .Values.viewerRole -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "dask-hpa.name" . }}-viewer
  labels:
    {{- include "dask-hpa.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [custom.metrics.k8s.io]
    resources: [deployments.apps/dask_desired_workers, deployments.apps/dask_group_report]
    verbs: [get]
  - apiGroups: [external.metrics.k8s.io]
    resources: [dask_desired_workers, dask_group_report]
    verbs: [list]
  - apiGroups: [status.dask-hpa.io]
    resources: [groups]
    verbs: [get, list]
{{- end }}
