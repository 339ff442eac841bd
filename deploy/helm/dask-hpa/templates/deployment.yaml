{{- $name := include "dask-hpa.name" . }}
{{- $tlsSecret := include "dask-hpa.mountedSecret" . }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}{{ $image = printf "%s@%s" $image . }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "dask-hpa.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network a surge pod may find no node with its ports free. */}}
      maxSurge: {{ .Values.hostNetwork | ternary 0 1 }}
      maxUnavailable: {{ .Values.hostNetwork | ternary 1 0 }}
  selector:
    matchLabels:
      {{- include "dask-hpa.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "dask-hpa.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      # A Service called dask-hpa would inject DASK_HPA_PORT, which is one of our settings.
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: adapter
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [dask-hpa]
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --name={{ $name }}
            - --port={{ include "dask-hpa.podPort" . }}
            - --http-port={{ .Values.httpPort }}
            - --hpa-period={{ .Values.hpaPeriod }}
            - --reaper={{ .Values.reaper }}
            - --reaper-grace={{ .Values.reaperGrace }}
            - --gateway={{ .Values.gateway }}
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-dir=/etc/dask-hpa/tls
            {{- end }}
            {{- if .Values.keda.tokenSecret }}
            - --json-token-file=/etc/dask-hpa/keda/token
            {{- end }}
            {{- if not (or .Values.apis.custom .Values.apis.external) }}
            - --via-prometheus
            {{- end }}
            {{- if .Values.publicMetrics }}
            - --public-metrics
            {{- end }}
            {{- if .Values.allowHostNetwork }}
            - --allow-host-network
            {{- end }}
            {{- if .Values.dialService }}
            - --dial-service
            {{- end }}
          ports:
            - {name: https, containerPort: {{ include "dask-hpa.podPort" . }}}
            - {name: http, containerPort: {{ .Values.httpPort }}}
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
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $tlsSecret }}
            - {name: tls, mountPath: /etc/dask-hpa/tls, readOnly: true}
            {{- end }}
            {{- if .Values.keda.tokenSecret }}
            - {name: keda, mountPath: /etc/dask-hpa/keda, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 8Mi}
        {{- with $tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.keda.tokenSecret }}
        - name: keda
          secret: {secretName: {{ quote . }}}
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "dask-hpa.selector" $ | nindent 14 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "dask-hpa.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "dask-hpa.selector" . | nindent 6 }}
