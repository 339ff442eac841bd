# Every replica reports every group, so each group's series are reduced with `max`.
groups:
  - name: dask-hpa.adapter
    rules:
      - alert: DaskHpaDown
        expr: absent(dask_hpa_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No dask-hpa replica is being scraped. If none runs, no group scales.
          runbook: docs/troubleshooting.md#daskhpadown
      - alert: DaskHpaNoLeader
        expr: max by (namespace, job) (dask_hpa_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No dask-hpa replica leads, so groups at zero are not woken and pods are not marked.
          runbook: docs/troubleshooting.md#daskhpanoleader
      - alert: DaskHpaKubernetesErrors
        expr: |-
          sum by (namespace, job) (rate(dask_hpa_kube_requests_total{code=~"0|401|403|429|5.."}[5m]))
            / sum by (namespace, job) (rate(dask_hpa_kube_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of dask-hpa's calls to Kubernetes fail."
          runbook: docs/troubleshooting.md#daskhpakuberneteserrors
  - name: dask-hpa.groups
    rules:
      - alert: DaskHpaSchedulerUnreadable
        expr: max by (namespace, scheduler) (dask_hpa_reason{reason="StaleScheduler"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Scheduler {{ $labels.namespace }}/{{ $labels.scheduler }} can't be read, so its groups keep their size."
          runbook: docs/troubleshooting.md#daskhpaschedulerunreadable
      # A group may lack an HPA or a drain by choice.
      - alert: DaskHpaGroupFault
        expr: |-
          max by (namespace, scheduler, group, reason) (
            dask_hpa_reason{fault="true", reason!~"StaleScheduler|DrainFailed|NoHPA|NoDrain"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.reason }}: run `dask-hpa explain {{ $labels.group }} -n {{ $labels.namespace }}`."
          runbook: docs/troubleshooting.md#daskhpagroupfault
      - alert: DaskHpaDrainFailed
        expr: max by (namespace, scheduler, group) (dask_hpa_reason{reason="DrainFailed"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A drain failed: run `dask-hpa explain {{ $labels.group }} -n {{ $labels.namespace }}`."
          runbook: docs/troubleshooting.md#daskhpadrainfailed
      - alert: DaskHpaWorkLost
        expr: max by (namespace, scheduler, group) (dask_hpa_reason{reason="WorkLost"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A worker of {{ $labels.namespace }}/{{ $labels.group }} left with running tasks or results."
          runbook: docs/troubleshooting.md#daskhpaworklost
      - alert: DaskHpaAtMaximum
        expr: max by (namespace, scheduler, group) (dask_hpa_reason{reason="AtMaximum"})
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.group }} has needed more than its maximum for 30 minutes."
          runbook: docs/troubleshooting.md#daskhpaatmaximum
      # Pods that someone asked for, or that are kept for a job that is expected, are meant to be idle.
      - alert: DaskHpaIdlePods
        expr: |-
          max by (namespace, scheduler, group) (dask_hpa_joined_pods)
            > max by (namespace, scheduler, group) (
              dask_hpa_min_pods or dask_hpa_floor_pods{floor=~"schedule|warm_up|warm|requested|waiting"}
            )
          and max by (namespace, scheduler, group) (dask_hpa_busy_pods) == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.group }} has been idle above its minimum for an hour."
          runbook: docs/troubleshooting.md#daskhpaidlepods
