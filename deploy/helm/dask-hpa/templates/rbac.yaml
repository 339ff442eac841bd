{{- $name := include "dask-hpa.name" . }}
{{- $ownCA := not (include "dask-hpa.mountedSecret" .) }}
{{- $apiServices := include "dask-hpa.apiServices" . | fromYaml }}
{{- $registered := list }}
{{- range $apiService, $switch := $apiServices }}
  {{- if get $.Values.apis $switch }}{{ $registered = append $registered $apiService }}{{ end }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "dask-hpa.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "dask-hpa.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      {{- include "dask-hpa.stateMaps" . | trim | nindent 6 }}
    verbs: [list, watch, patch]
  {{- if $ownCA }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-tls]
    verbs: [get, list, watch, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "dask-hpa.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "dask-hpa.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-authentication-reader
  namespace: kube-system
  labels:
    {{- include "dask-hpa.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "dask-hpa.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "dask-hpa.labels" . | nindent 4 }}
rules:
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  {{- if $ownCA }}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      {{- keys $apiServices | sortAlpha | toYaml | nindent 6 }}
    verbs: [get, list, watch]
  {{- /* An empty resourceNames would mean every APIService. */}}
  {{- with $registered }}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      {{- toYaml . | nindent 6 }}
    verbs: [patch]
  {{- end }}
  {{- end }}
  {{- if ne (toString .Values.watchNodes) "false" }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- end }}
  {{- if not .Values.watchNamespaces }}
  {{- include "dask-hpa.groupRules" . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "dask-hpa.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "dask-hpa.subjects" . }}
{{- range .Values.watchNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-groups
  namespace: {{ quote . }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
rules:
  {{- include "dask-hpa.groupRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-groups
  namespace: {{ quote . }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-groups}
{{ include "dask-hpa.subjects" $ }}
{{- end }}
