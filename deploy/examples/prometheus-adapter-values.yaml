# Values for the prometheus-adapter chart, for a cluster where it owns the custom metrics API.
# It then serves dask_desired_workers on Deployments. See docs/metrics.md.
rules:
  custom:
    # Discovery uses a series that every group always has, so an outage can't unlist the metric.
    - seriesQuery: 'dask_hpa_requested_pods{namespace!="",group!=""}'
      resources:
        overrides:
          namespace: {resource: namespace}
          group: {group: apps, resource: deployment}
      name:
        matches: ^dask_hpa_requested_pods$
        as: dask_desired_workers
      # `max`, since every replica reports every group. Add no `or vector(0)`: an unknown value
      # must stay absent, so that the HPA holds.
      metricsQuery: max by (<<.GroupBy>>) (dask_hpa_served_pods{<<.LabelMatchers>>})
