{{- define "dask-hpa.name" -}}
{{- if contains "dask-hpa" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-dask-hpa{{ end }}
{{- end }}

{{- define "dask-hpa.selector" -}}
app.kubernetes.io/name: dask-hpa
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "dask-hpa.labels" -}}
{{ include "dask-hpa.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of an object that is named after the release, in its namespace. */}}
{{- define "dask-hpa.metadata" -}}
name: {{ include "dask-hpa.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "dask-hpa.labels" . | nindent 2 }}
{{- end }}

{{- define "dask-hpa.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "dask-hpa.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/*
The pods' TLS port. Firewalls let the control plane reach 10250, since kubelets listen there. But a pod shares
its kubelet's address on the host's network and on EKS Fargate, where AWS's own metrics-server takes 10251.
Argo CD may cut the provider off the version, so EKS is also known by one of its APIs.
*/}}
{{- define "dask-hpa.podPort" -}}
{{- $eks := or (contains "-eks" .Capabilities.KubeVersion.Version) (.Capabilities.APIVersions.Has "vpcresources.k8s.aws/v1beta1") }}
{{- .Values.port | default (.Values.hostNetwork | ternary 8443 ($eks | ternary 10251 10250)) }}
{{- end }}

{{/* The Secret to mount. Empty when the adapter keeps its own CA. */}}
{{- define "dask-hpa.mountedSecret" -}}
{{- if .Values.tls.certManager }}{{ include "dask-hpa.name" . }}-serving{{ else }}{{ .Values.tls.existingSecret }}{{ end }}
{{- end }}

{{/* The ConfigMaps that hold what the adapter learns of groups. */}}
{{- define "dask-hpa.stateMaps" -}}
{{- range until 16 }}
- {{ include "dask-hpa.name" $ }}-state-{{ . }}
{{- end }}
{{- end }}

{{/* Every APIService that the chart can register, with the `apis` value that turns it on. */}}
{{- define "dask-hpa.apiServices" -}}
v1beta2.custom.metrics.k8s.io: custom
v1beta1.custom.metrics.k8s.io: custom
v1beta1.external.metrics.k8s.io: external
v1.status.dask-hpa.io: status
{{- end }}

{{- define "dask-hpa.groupRules" -}}
- apiGroups: [apps]
  resources: [deployments, replicasets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments/scale]
  verbs: [patch]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch{{ if or (eq .Values.reaper "delete") (eq .Values.gateway "reap") }}, delete{{ end }}]
- apiGroups: [""]
  resources: [services]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [create, list, watch]
- apiGroups: [kubernetes.dask.org]
  resources: [daskautoscalers, daskclusters, daskworkergroups]
  verbs: [list, watch]
{{- if ne .Values.gateway "off" }}
- apiGroups: [gateway.dask.org]
  resources: [daskclusters]
  verbs: [list, watch]
{{- end }}
{{- end }}
