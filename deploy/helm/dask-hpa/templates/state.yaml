{{- /* The adapter fills these in. They declare no content, so no upgrade or sync resets it. */ -}}
{{- /*
The adapter makes its Lease if there is none. Helm owns it only so that an uninstall removes it. Argo CD never
syncs a Lease and warns of it for good, and `lookup` finds nothing when it, or anyone, only renders the chart.
*/ -}}
{{- if lookup "v1" "ConfigMap" "kube-system" "extension-apiserver-authentication" -}}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "dask-hpa.metadata" . | nindent 2 }}
{{- end }}
{{- range include "dask-hpa.stateMaps" . | fromYamlArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
{{- end }}
{{- if not (include "dask-hpa.mountedSecret" .) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "dask-hpa.name" . }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "dask-hpa.labels" . | nindent 4 }}
type: Opaque
{{- end }}
