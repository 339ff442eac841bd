{{- if .Values.tls.certManager }}
{{- $name := include "dask-hpa.name" . }}
{{- /* A long-lived CA signs the serving certificate, so a renewal leaves caBundle as it is. */}}
{{- $objects := list
  (list "Issuer" "root" (dict "selfSigned" dict))
  (list "Certificate" "ca" (dict
    "isCA" true "commonName" (printf "%s-ca" (trunc 60 $name)) "duration" "87600h" "secretName" (printf "%s-ca" $name)
    "privateKey" (dict "algorithm" "ECDSA" "rotationPolicy" "Never") "issuerRef" (dict "name" (printf "%s-root" $name))))
  (list "Issuer" "ca" (dict "ca" (dict "secretName" (printf "%s-ca" $name))))
  (list "Certificate" "serving" (dict
    "dnsNames" (list (printf "%s.%s.svc" $name .Release.Namespace)) "secretName" (printf "%s-serving" $name)
    "privateKey" (dict "algorithm" "ECDSA" "rotationPolicy" "Always") "issuerRef" (dict "name" (printf "%s-ca" $name)))) }}
{{- range $objects }}
---
apiVersion: cert-manager.io/v1
kind: {{ index . 0 }}
metadata:
  name: {{ $name }}-{{ index . 1 }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
spec:
  {{- index . 2 | toYaml | nindent 2 }}
{{- end }}
{{- end }}
