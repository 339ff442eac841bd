{{- if .Values.admissionPolicy }}
{{- $name := include "dask-hpa.name" . }}
{{- $isAdapter := printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace $name -}}
# RBAC can't limit a write to some fields or to labelled objects. These policies do, for the adapter alone.
# matchConstraints spells out its defaults: it is compared as a whole, and would otherwise show as drift.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-pods
  labels:
    {{- include "dask-hpa.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE, DELETE]
        scope: "*"
  matchConditions:
    - name: by-the-adapter
      expression: {{ quote $isAdapter }}
  variables:
    - name: labels
      expression: "oldObject.metadata.?labels.orValue({})"
    - name: before
      expression: "oldObject.metadata.?annotations.orValue({})"
    - name: after
      expression: "object.metadata.?annotations.orValue({})"
    - name: ours
      expression: >-
        ['controller.kubernetes.io/pod-deletion-cost', 'dask-hpa/cost', 'dask-hpa/protected',
        'cluster-autoscaler.kubernetes.io/safe-to-evict', 'karpenter.sh/do-not-disrupt']
  validations:
    - message: dask-hpa may touch only pods with the label dask-hpa/scheduler
      reason: Forbidden
      expression: >-
        'dask-hpa/scheduler' in variables.labels
        {{- if eq .Values.gateway "reap" }}
        || (request.operation == 'DELETE' && 'gateway.dask.org/cluster' in variables.labels
        && variables.labels[?'app.kubernetes.io/component'].orValue('') == 'dask-worker')
        {{- end }}
    - message: dask-hpa may change only its own annotations on a pod
      reason: Forbidden
      expression: >-
        request.operation == 'DELETE' || (object.spec == oldObject.spec
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && object.metadata.?generateName == oldObject.metadata.?generateName
        && variables.before.all(key, key in variables.ours || key in variables.after)
        && variables.after.all(key, key in variables.ours
        || (key in variables.before && variables.before[key] == variables.after[key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-apiservices
  labels:
    {{- include "dask-hpa.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [apiregistration.k8s.io]
        apiVersions: [v1]
        resources: [apiservices]
        operations: [UPDATE]
        scope: "*"
  matchConditions:
    - name: by-the-adapter
      expression: {{ quote $isAdapter }}
  validations:
    - message: dask-hpa may change only the caBundle of an APIService that points at its own Service
      reason: Forbidden
      expression: >-
        oldObject.spec.?service.?name.orValue('') == '{{ $name }}'
        && dyn(oldObject.spec.service)['namespace'] == '{{ .Release.Namespace }}'
        && object.spec.?service == oldObject.spec.?service
        && object.spec.?insecureSkipTLSVerify == oldObject.spec.?insecureSkipTLSVerify
        && object.spec.groupPriorityMinimum == oldObject.spec.groupPriorityMinimum
        && object.spec.versionPriority == oldObject.spec.versionPriority
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?annotations == oldObject.metadata.?annotations
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
{{- range list "pods" "apiservices" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-{{ . }}
  labels:
    {{- include "dask-hpa.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}-{{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
