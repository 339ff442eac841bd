# docs/install.md explains every value.

image:
  repository: dask-hpa
  tag: ""  # The chart's appVersion.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A cluster has one owner for each metrics API. KEDA owns external; prometheus-adapter owns custom.
apis:
  custom: true
  external: false
  status: false  # Serves `dask-hpa status` and `explain` when both of the above are off.

keda:
  tokenSecret: ""  # A Secret with the key `token`. Turns on the JSON route for KEDA.

# The namespaces that the adapter may see and act in. Empty means all.
watchNamespaces: []
watchNodes: true  # To release protected pods when their node is going away.

hpaPeriod: 15  # Seconds: the controller manager's --horizontal-pod-autoscaler-sync-period.
reaper: delete  # or report
reaperGrace: 300
gateway: "off"  # or report, reap
allowHostNetwork: false  # Scrape schedulers that run on the host's network.
dialService: false  # Reach schedulers through their Service, for a mesh.
logLevel: info

# With neither option, the adapter keeps and rotates its own CA.
tls:
  certManager: false
  existingSecret: ""  # Holds tls.crt and tls.key; needs caBundle.
  caBundle: ""  # PEM.

hostNetwork: false  # For control planes that can't reach pod addresses.
# The pods' TLS port. With none it is 10250, which private GKE control planes can reach, but 10251 on EKS
# and 8443 with hostNetwork.
port: null
httpPort: 8080  # For the kubelet's probes.
publicMetrics: false  # Also serve /metrics on httpPort, to anyone.

admissionPolicy: true  # Confines the adapter's writes. Needs Kubernetes 1.30.
viewerRole: true
networkPolicy:
  enabled: false
  apiFrom: []  # Peers that may reach the TLS port. Empty means any.
  httpFrom: []  # Peers, such as Prometheus, that may reach both ports.
  egress: []  # Egress rules. Empty leaves egress open.

# docs/metrics.md explains these three. The first two need the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}  # Those that your Prometheus selects, such as `release`.
prometheusRule:
  enabled: false
  labels: {}
dashboard:  # A ConfigMap for Grafana's sidecar.
  enabled: false
  namespace: ""  # The release's.
  labels: {grafana_dashboard: "1"}

replicas: 2
resources:
  requests: {cpu: 100m, memory: 150Mi}
  limits: {memory: 1Gi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}
