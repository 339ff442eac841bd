# A scheduler with the probe, 1 to 8 CPU pods and 0 to 4 GPU pods. README.md says how to apply it.
apiVersion: v1
kind: Service
metadata:
  name: dask-scheduler
spec:
  selector: {app: dask-scheduler}
  ports:
    - {name: tcp-comm, port: 8786}
    - {name: http-dashboard, port: 8787}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-scheduler
spec:
  strategy: {type: Recreate}  # Two schedulers behind one Service would split the workers.
  selector:
    matchLabels: {app: dask-scheduler}
  template:
    metadata:
      labels: {app: dask-scheduler}
    spec:
      containers:
        - name: scheduler
          image: ghcr.io/dask/dask:latest
          args: [dask, scheduler, --host, 0.0.0.0, --preload, /opt/dask-hpa/probe.py]
          env:
            - {name: DASK_HPA_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          readinessProbe:
            httpGet: {path: /health, port: 8787}
            timeoutSeconds: 30
          resources:
            requests: {cpu: "1", memory: 2Gi}
          volumeMounts:
            - {name: dask-hpa-scripts, mountPath: /opt/dask-hpa, readOnly: true}
      volumes:
        - {name: dask-hpa-scripts, configMap: {name: dask-hpa-scripts}}
---
# Runs the tasks that ask for no resources.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-cpu
  labels: {dask-hpa/scheduler: dask-scheduler}
spec:  # No replicas, so that applying this again leaves the size alone.
  strategy:
    rollingUpdate: {maxSurge: 0}
  selector:
    matchLabels: {app: dask-cpu}
  template:
    metadata:
      labels: {app: dask-cpu, dask-hpa/scheduler: dask-scheduler}
    spec:
      terminationGracePeriodSeconds: 600
      containers:
        - name: worker
          image: ghcr.io/dask/dask:latest
          args:
            - dask
            - worker
            - tcp://dask-scheduler:8786
            - --name=$(DASK_HPA_POD_NAME)
            - --nthreads=2
            - --memory-limit=4GiB
          env:
            - {name: DASK_HPA_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: DASK_HPA_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources:
            limits: {cpu: "2", memory: 4Gi}
          lifecycle:
            preStop:
              exec:
                command: [python, /opt/dask-hpa/drain.py, --grace, "600"]
          volumeMounts:
            - {name: dask-hpa-scripts, mountPath: /opt/dask-hpa, readOnly: true}
      volumes:
        - {name: dask-hpa-scripts, configMap: {name: dask-hpa-scripts}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: dask-cpu
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: dask-cpu}
  minReplicas: 1
  maxReplicas: 8
  metrics:
    - type: Object
      object:
        describedObject: {apiVersion: apps/v1, kind: Deployment, name: dask-cpu}
        metric: {name: dask_desired_workers}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 0
      policies:
        - {type: Pods, value: 8, periodSeconds: 15}  # To the maximum in one step.
    scaleDown:
      stabilizationWindowSeconds: 300
---
# Runs the tasks submitted with resources={"GPU": 1}. Use an image that has your CUDA libraries.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dask-gpu
  labels: {dask-hpa/scheduler: dask-scheduler}
  annotations: {dask-hpa/scale-to-zero: "true"}
spec:  # No replicas, so that applying this again leaves the size alone.
  strategy:
    rollingUpdate: {maxSurge: 0}
  selector:
    matchLabels: {app: dask-gpu}
  template:
    metadata:
      labels: {app: dask-gpu, dask-hpa/scheduler: dask-scheduler}
    spec:
      terminationGracePeriodSeconds: 600
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: ghcr.io/dask/dask:latest
          args:
            - dask
            - worker
            - tcp://dask-scheduler:8786
            - --name=$(DASK_HPA_POD_NAME)
            - --nthreads=1
            - --memory-limit=8GiB
            - --resources=GPU=1
          env:
            - {name: DASK_HPA_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: DASK_HPA_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources:
            limits: {cpu: "2", memory: 8Gi, nvidia.com/gpu: "1"}
          lifecycle:
            preStop:
              exec:
                command: [python, /opt/dask-hpa/drain.py, --grace, "600"]
          volumeMounts:
            - {name: dask-hpa-scripts, mountPath: /opt/dask-hpa, readOnly: true}
      volumes:
        - {name: dask-hpa-scripts, configMap: {name: dask-hpa-scripts}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: dask-gpu
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: dask-gpu}
  minReplicas: 1  # The adapter takes the group to zero and back.
  maxReplicas: 4
  metrics:
    - type: Object
      object:
        describedObject: {apiVersion: apps/v1, kind: Deployment, name: dask-gpu}
        metric: {name: dask_desired_workers}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 0
      policies:
        - {type: Pods, value: 4, periodSeconds: 15}  # To the maximum in one step.
    scaleDown:
      stabilizationWindowSeconds: 300
