{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "dask-hpa.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "dask-hpa.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: {{ include "dask-hpa.podPort" $ }}}]
      {{- with .apiFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with .httpFrom }}
    - ports: [{port: {{ include "dask-hpa.podPort" $ }}}, {port: {{ $.Values.httpPort }}}]
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with .egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
