# Objects take the release's name, with -dask-hpa added if it lacks that.

# The adapter's image, which you build and push.
image:
  repository: dask-hpa
  tag: ""  # The chart's appVersion.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []  # By name.

# A cluster has one owner for each metrics API. KEDA owns external; prometheus-adapter owns custom.
apis:
  custom: true
  external: false
  status: false  # Serves `dask-hpa status` and `explain` when both of the above are off.

keda:
  tokenSecret: ""  # A Secret with the key `token`. Turns on the JSON route for KEDA.

# The namespaces that the adapter may see and act in. They must exist. Empty means all.
watchNamespaces: []
# Pods that a drain might not save are protected from node autoscalers, until their node is going away.
# Without the right to see that, only groups with protect-busy are protected.
watchNodes: true

hpaPeriod: 15  # Seconds: the controller manager's --horizontal-pod-autoscaler-sync-period.
reaper: delete  # Or report: what to do with a pod that joined its scheduler and was then dropped.
reaperGrace: 300  # The least number of seconds that such a pod must be missing from its scheduler.
gateway: "off"  # Or report, or reap: the same for the pods of Dask Gateway's own backend.
allowHostNetwork: false  # Read schedulers that run on the host's network.
dialService: false  # Reach schedulers through their Service, for a mesh.
logLevel: info  # Or debug, warning, error.

# With neither option, the adapter keeps and rotates its own CA.
tls:
  certManager: false
  existingSecret: ""  # Holds tls.crt and tls.key for dask-hpa.NAMESPACE.svc; needs caBundle.
  caBundle: ""  # PEM: --set-file tls.caBundle=ca.crt

hostNetwork: false  # For control planes that can't reach pod addresses.
# The pods' TLS port. With none it is 10250, which private GKE control planes can reach, but 10251 on EKS
# and 8443 with hostNetwork. The Service's is always 8443.
port: null
httpPort: 8080  # For the kubelet's probes.
publicMetrics: false  # Also serve /metrics on httpPort, to anyone.

admissionPolicy: true  # Confines the adapter's writes. Needs Kubernetes 1.30.
viewerRole: true  # Lets holders of view, edit or admin read the groups of their namespaces.

# A NetworkPolicy for the adapter's pods.
networkPolicy:
  enabled: false
  apiFrom: []  # Peers that may reach the TLS port. Empty means any.
  httpFrom: []  # Peers, such as Prometheus and KEDA, that may reach both ports.
  egress: []  # Empty leaves egress open. Allow the API server, DNS and the schedulers' dashboard ports.

serviceMonitor:  # For the Prometheus operator. It comes with an account that may only read metrics.
  enabled: false
  interval: 15s
  labels: {}  # Those that your Prometheus selects, such as `release`.
prometheusRule:  # The alerts, for the Prometheus operator.
  enabled: false
  labels: {}
dashboard:  # A ConfigMap for Grafana's sidecar.
  enabled: false
  namespace: ""  # The release's.
  labels: {grafana_dashboard: "1"}

replicas: 2  # They spread over nodes and zones, and a PodDisruptionBudget lets one go at a time.
resources:  # Enough for 100 groups and 7,000 pods. docs/scale.md has figures for more.
  requests: {cpu: 100m, memory: 150Mi}
  limits: {memory: 1Gi}

# These go into the adapter's pods as they are. Keep them off nodes that come and go with the workers.
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
