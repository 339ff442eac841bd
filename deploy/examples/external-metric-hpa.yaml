# An HPA on the External API for the group dask-cpu, in place of the one in cpu-and-gpu.yaml.
# It needs the chart's apis.external=true.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: dask-cpu
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: dask-cpu}
  minReplicas: 1  # Never 0: the annotation dask-hpa/scale-to-zero does that.
  maxReplicas: 8
  metrics:
    - type: External
      external:
        metric:
          name: dask_desired_workers
          selector:
            matchLabels: {group: dask-cpu}  # The Deployment's name.
        target: {type: AverageValue, averageValue: "1"}  # The metric counts pods.
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 0
      policies:
        - {type: Pods, value: 8, periodSeconds: 15}  # To the maximum in one step.
    scaleDown:
      stabilizationWindowSeconds: 120
