"""The public names. Users' manifests depend on every one of them."""

METRIC = "dask_desired_workers"
REPORT = "dask_group_report"
GROUP_SELECTOR_KEY = "group"

CUSTOM_API = "custom.metrics.k8s.io"
EXTERNAL_API = "external.metrics.k8s.io"
STATUS_API = "status.dask-hpa.io"
OPERATOR_API = "kubernetes.dask.org/v1"

SCHEDULER_LABEL = "dask-hpa/scheduler"
WORKER_GROUP_LABEL = "dask-hpa/worker-group"  # On a Deployment that stands for a DaskWorkerGroup.

# Annotations that users set on a Deployment.
THREADS = "dask-hpa/threads"
PROCESSES = "dask-hpa/processes"
MEMORY = "dask-hpa/memory"
RESOURCES = "dask-hpa/resources"
TARGET_DURATION = "dask-hpa/target-duration"
PRIORITY = "dask-hpa/priority"
SCALE_TO_ZERO = "dask-hpa/scale-to-zero"
PAUSED = "dask-hpa/paused"
OBSERVE = "dask-hpa/observe"
PROTECT_BUSY = "dask-hpa/protect-busy"
PREFER = "dask-hpa/prefer"
PRICE = "dask-hpa/price"
SCHEDULE = "dask-hpa/schedule"
WARM = "dask-hpa/warm"  # `dask-hpa warm` writes it.

# What `attach` changed on a Deployment, so that `detach` can undo it.
ATTACHED = "dask-hpa/attached"

# Field managers, by which Kubernetes records who set a Deployment's replicas.
ATTACH_MANAGER = "dask-hpa"
WAKER_MANAGER = "dask-hpa-waker"

# Annotations that the adapter writes on pods.
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
LEAVING_COST = -(2**31)  # The lowest that Kubernetes takes. Only a pod that may be deleted has it.
PROTECTED_COST = 100
OUR_COST = "dask-hpa/cost"  # The cost as we last wrote it, so that another writer shows.
PROTECTED = "dask-hpa/protected"  # The keys of PROTECTIONS that we set, and so may remove.
PROTECTIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
}

# The probe and the drain inside users' pods.
SCRIPTS_CONFIG_MAP = "dask-hpa-scripts"
SCRIPTS_DIR = "/opt/dask-hpa"
PROBE_PATH = f"{SCRIPTS_DIR}/probe.py"
DRAIN_PATH = f"{SCRIPTS_DIR}/drain.py"
POD_NAME_ENV = "DASK_HPA_POD_NAME"
POD_IP_ENV = "DASK_HPA_POD_IP"
LIVENESS_ENV = "DASK_HPA_LIVENESS"
