{{- with .Values.serviceMonitor }}
{{- if .enabled }}
{{- if and $.Values.networkPolicy.enabled (not $.Values.networkPolicy.httpFrom) }}
  {{- fail "the NetworkPolicy would shut Prometheus out; add its pods to networkPolicy.httpFrom" }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "dask-hpa.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "dask-hpa.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "dask-hpa.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
      # A series' `namespace` is its group's. Otherwise Prometheus would put the adapter's there.
      honorLabels: true
{{- end }}
{{- end }}
