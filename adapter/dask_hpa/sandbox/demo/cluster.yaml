# The demo's plain Dask cluster, before `dask-hpa attach`. The demo fills in two free ports.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Service
    metadata: {name: scheduler}
    spec:
      selector: {app: scheduler}
      ports:
        - {name: tcp-comm, port: $port}
        - {name: http-dashboard, port: $http}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: scheduler}
    spec:
      replicas: 0 # Until it has the probe.
      selector: {matchLabels: {app: scheduler}}
      template:
        metadata: {labels: {app: scheduler}}
        spec:
          containers:
            - name: scheduler
              image: ghcr.io/dask/dask:latest
              args: [dask, scheduler, --host=0.0.0.0, --port=$port, "--dashboard-address=:$http"]
              readinessProbe: {httpGet: {path: /health, port: $http}, timeoutSeconds: 10}
              env: &quiet # Several Dask processes share a few cores, so they watch themselves less often.
                - {name: DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED, value: "False"}
                - {name: DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL, value: 500ms}
                - {name: DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL, value: 2s}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: cpu}
    spec:
      replicas: 0
      selector: {matchLabels: {app: cpu}}
      template:
        metadata: {labels: {app: cpu}}
        spec:
          containers:
            - name: worker
              image: ghcr.io/dask/dask:latest
              args: [dask, worker, "tcp://scheduler:$port", --nthreads=2, --memory-limit=1GiB, --no-nanny, --no-dashboard]
              env: *quiet
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: gpu}
    spec:
      replicas: 0
      selector: {matchLabels: {app: gpu}}
      template:
        metadata: {labels: {app: gpu}}
        spec:
          containers:
            - name: worker
              image: ghcr.io/dask/dask:latest
              args: [dask, worker, "tcp://scheduler:$port", --nthreads=1, --memory-limit=1GiB, --no-nanny, --no-dashboard,
                --resources=GPU=1]
              env: *quiet
              resources: {limits: {nvidia.com/gpu: 1}}
