{{- with .Values.dashboard }}
{{- if .enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "dask-hpa.name" $ }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  labels:
    {{- merge (include "dask-hpa.labels" $ | fromYaml) .labels | toYaml | nindent 4 }}
data:
  dask-hpa.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
