{{- $name := include "dask-hpa.name" . }}
{{- $ours := printf "the Service %s/%s" .Release.Namespace $name }}
{{- range $apiService, $switch := include "dask-hpa.apiServices" . | fromYaml }}
{{- if get $.Values.apis $switch }}
{{- with lookup "apiregistration.k8s.io/v1" "APIService" "" $apiService }}
  {{- $owner := "the API server itself" }}
  {{- with .spec.service }}{{ $owner = printf "the Service %s/%s" .namespace .name }}{{ end }}
  {{- if ne $owner $ours }}
    {{- $cure := get (dict
      "custom" "Set apis.custom=false and apis.external=true. If the external API is taken too, set apis.status=true and feed the other adapter: see docs/install.md."
      "external" "Set apis.external=false and use the custom API. If that is taken too, set apis.status=true and feed the other adapter: see docs/install.md."
      "status" "Set apis.status=false, or remove the other release of dask-hpa.") $switch }}
    {{- fail (printf "APIService %s belongs to %s, and a cluster has one owner for each API. %s" $apiService $owner $cure) }}
  {{- end }}
{{- end }}
{{- $parts := splitn "." 2 $apiService }}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: {{ $apiService }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
  {{- if $.Values.tls.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $name }}-serving
  {{- end }}
spec:
  group: {{ $parts._1 }}
  version: {{ $parts._0 }}
  groupPriorityMinimum: 100
  versionPriority: {{ eq $parts._0 "v1beta2" | ternary 200 100 }}
  service:
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
    port: 8443
  {{- with $.Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
{{- end }}
{{- end }}
