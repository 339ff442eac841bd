---
# Source: dask-hpa/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: dask-hpa
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: dask-hpa
      app.kubernetes.io/instance: "dask-hpa"

---
# Source: dask-hpa/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dask-hpa
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: Secret
metadata:
  name: dask-hpa-tls
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
type: Opaque

---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-0
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-1
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-2
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-3
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-4
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-5
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-6
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-7
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-8
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-9
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-10
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-11
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-12
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-13
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-14
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/state.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: dask-hpa-state-15
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
---
# Source: dask-hpa/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dask-hpa
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      - v1.status.dask-hpa.io
      - v1beta1.custom.metrics.k8s.io
      - v1beta1.external.metrics.k8s.io
      - v1beta2.custom.metrics.k8s.io
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      - v1beta1.custom.metrics.k8s.io
      - v1beta2.custom.metrics.k8s.io
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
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
    verbs: [list, watch, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list, watch]
  - apiGroups: [kubernetes.dask.org]
    resources: [daskautoscalers, daskclusters, daskworkergroups]
    verbs: [list, watch]
---
# Source: dask-hpa/templates/viewer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: dask-hpa-viewer
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [custom.metrics.k8s.io]
    resources: [deployments.apps/dask_desired_workers, deployments.apps/dask_group_report]
    verbs: [get]
  - apiGroups: [external.metrics.k8s.io]
    resources: [dask_desired_workers, dask_group_report]
    verbs: [list]
  - apiGroups: [status.dask-hpa.io]
    resources: [groups]
    verbs: [get, list]

---
# Source: dask-hpa/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: dask-hpa
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: dask-hpa}
subjects:
  - kind: ServiceAccount
    name: dask-hpa
    namespace: "dask-hpa"

---
# Source: dask-hpa/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: dask-hpa
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [dask-hpa]
    verbs: [get, update, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - dask-hpa-state-0
      - dask-hpa-state-1
      - dask-hpa-state-2
      - dask-hpa-state-3
      - dask-hpa-state-4
      - dask-hpa-state-5
      - dask-hpa-state-6
      - dask-hpa-state-7
      - dask-hpa-state-8
      - dask-hpa-state-9
      - dask-hpa-state-10
      - dask-hpa-state-11
      - dask-hpa-state-12
      - dask-hpa-state-13
      - dask-hpa-state-14
      - dask-hpa-state-15
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [dask-hpa-tls]
    verbs: [get, list, watch, update]
---
# Source: dask-hpa/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dask-hpa
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: dask-hpa}
subjects:
  - kind: ServiceAccount
    name: dask-hpa
    namespace: "dask-hpa"
---
# Source: dask-hpa/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: dask-hpa-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: dask-hpa
    namespace: "dask-hpa"
---
# Source: dask-hpa/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: dask-hpa
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
  ports:
    - {name: https, port: 8443, targetPort: https}

---
# Source: dask-hpa/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-hpa
  namespace: "dask-hpa"
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: dask-hpa
      app.kubernetes.io/instance: "dask-hpa"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: dask-hpa
        app.kubernetes.io/name: dask-hpa
        app.kubernetes.io/version: 0.3.0
    spec:
      serviceAccountName: dask-hpa
      # A Service called dask-hpa would inject DASK_HPA_PORT, which is one of our settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: adapter
          image: "dask-hpa:0.3.0"
          imagePullPolicy: IfNotPresent
          command: [dask-hpa]
          args:
            - serve
            - --namespace=dask-hpa
            - --name=dask-hpa
            - --port=10250
            - --http-port=8080
            - --hpa-period=15
            - --reaper=delete
            - --reaper-grace=300
            - --gateway=off
            - --log-level=info
          ports:
            - {name: https, containerPort: 10250}
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Keep answering until the API server has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 150Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: dask-hpa
              app.kubernetes.io/instance: "dask-hpa"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: dask-hpa
              app.kubernetes.io/instance: "dask-hpa"
---
# Source: dask-hpa/templates/apiservices.yaml
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta1.custom.metrics.k8s.io
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
spec:
  group: custom.metrics.k8s.io
  version: v1beta1
  groupPriorityMinimum: 100
  versionPriority: 100
  service:
    name: dask-hpa
    namespace: "dask-hpa"
    port: 8443
---
# Source: dask-hpa/templates/apiservices.yaml
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1beta2.custom.metrics.k8s.io
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
spec:
  group: custom.metrics.k8s.io
  version: v1beta2
  groupPriorityMinimum: 100
  versionPriority: 200
  service:
    name: dask-hpa
    namespace: "dask-hpa"
    port: 8443

---
# Source: dask-hpa/templates/admission.yaml
# RBAC can't limit a write to some fields or to labelled objects. These policies do, for the adapter alone.
# matchConstraints spells out its defaults: it is compared as a whole, and would otherwise show as drift.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: dask-hpa-pods
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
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
      expression: "request.userInfo.username == 'system:serviceaccount:dask-hpa:dask-hpa'"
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
# Source: dask-hpa/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: dask-hpa-apiservices
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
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
      expression: "request.userInfo.username == 'system:serviceaccount:dask-hpa:dask-hpa'"
  validations:
    - message: dask-hpa may change only the caBundle of an APIService that points at its own Service
      reason: Forbidden
      expression: >-
        oldObject.spec.?service.?name.orValue('') == 'dask-hpa'
        && dyn(oldObject.spec.service)['namespace'] == 'dask-hpa'
        && object.spec.?service == oldObject.spec.?service
        && object.spec.?insecureSkipTLSVerify == oldObject.spec.?insecureSkipTLSVerify
        && object.spec.groupPriorityMinimum == oldObject.spec.groupPriorityMinimum
        && object.spec.versionPriority == oldObject.spec.versionPriority
        && object.metadata.?labels == oldObject.metadata.?labels
        && object.metadata.?annotations == oldObject.metadata.?annotations
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
# Source: dask-hpa/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: dask-hpa-pods
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: dask-hpa-pods
  validationActions: [Deny]
---
# Source: dask-hpa/templates/admission.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: dask-hpa-apiservices
  labels:
    app.kubernetes.io/name: dask-hpa
    app.kubernetes.io/instance: "dask-hpa"
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: dask-hpa-apiservices
  validationActions: [Deny]
