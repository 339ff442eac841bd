{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- if and $.Values.networkPolicy.enabled $.Values.networkPolicy.apiFrom (not $.Values.networkPolicy.httpFrom) }}
  {{- fail "the NetworkPolicy would shut Prometheus out; add its pods to networkPolicy.httpFrom" }}
{{- end }}
{{- $name := include "dask-hpa.name" $ }}
{{- $scraper := printf "%s-scraper" $name -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "dask-hpa.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "dask-hpa.selector" $ | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      interval: {{ .interval }}
      # A series' `namespace` is its group's. Otherwise Prometheus would put the adapter's there.
      honorLabels: true
      authorization:
        credentials: {name: {{ $scraper }}, key: token}
      tlsConfig:
        serverName: {{ $name }}.{{ $.Release.Namespace }}.svc
        ca:
          {{- if $.Values.tls.caBundle }}
          secret: {name: {{ $scraper }}, key: adapter-ca.crt}
          {{- else }}
          secret: {name: {{ include "dask-hpa.mountedSecret" $ | default (printf "%s-tls" $name) }}, key: ca.crt}
          {{- end }}
---
# An account that may only read metrics, so that Prometheus need not hand the adapter its own token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $scraper }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $scraper }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $scraper }}
type: kubernetes.io/service-account-token
{{- with $.Values.tls.caBundle }}
data:
  adapter-ca.crt: {{ b64enc . }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $scraper }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $scraper }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $scraper }}}
subjects:
  - kind: ServiceAccount
    name: {{ $scraper }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
