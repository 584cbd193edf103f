# A Prometheus rule file. The chart puts its own Service's name in place of the job's.
groups:
  - name: nodesift
    rules:
      - alert: NodesiftDown
        expr: absent(nodesift_ready{job="nodesift"} * nodesift_serving{job="nodesift"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of nodesift is ready and serving, so its scheduler places no pod, or with failurePolicy Ignore places pods without the policies.
      - alert: NodesiftCacheStale
        expr: nodesift_cache_age_seconds{job="nodesift"} > 120
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A watch is broken. /readyz and the log say which.
      - alert: NodesiftConfigRefused
        expr: nodesift_config_current{job="nodesift"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config file holds a change that was refused. The log says why.
      - alert: NodesiftCertificatesRefused
        expr: increase(nodesift_reloads_total{job="nodesift", file="tls", outcome="refused"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: New certificates could not be loaded, and the old ones will expire.
      - alert: NodesiftBindsFailing
        expr: |
          sum(rate(nodesift_requests_total{job="nodesift", verb="bind", outcome!="ok"}[5m]))
            / sum(rate(nodesift_requests_total{job="nodesift", verb="bind"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of binds fail.
      - alert: NodesiftSlow
        expr: |
          histogram_quantile(0.99, sum by (le) (
            rate(nodesift_request_duration_seconds_bucket{job="nodesift", verb="filter"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One filter call in a hundred takes over 100 ms.
      - alert: NodesiftCredentialsRefused
        expr: increase(nodesift_reloads_total{job="nodesift", file="kubeconfig", outcome="refused"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The credentials for the API server could not be renewed, and the old ones will expire. The log says why.
      - alert: NodesiftLoadMatchesNoNode
        expr: nodesift_load_unmatched{job="nodesift"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The source of load figures answers, but for no node, so LoadAware lets every node pass. Check its queries and nodeLabel.
      - alert: NodesiftGroupPartlyBound
        expr: nodesift_partly_bound_groups{job="nodesift"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod group holds nodes while some of its members have none. Events with the reason PodGroupPartlyBound name it.
      - alert: NodesiftReplicaDown
        expr: up{job="nodesift"} == 0 or nodesift_ready{job="nodesift"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: One replica of nodesift is down or unready. With failurePolicy Ignore, the kube-scheduler beside it may be placing pods without the policies.
      - alert: NodesiftBatchBindsFailing
        expr: |
          sum(rate(nodesift_batch_failures_total{job="nodesift"}[5m]))
            > sum(rate(nodesift_batched_pods_total{job="nodesift"}[5m])) / 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of the binds in batches fail, so those pods are placed one by one. The log says why.
      - alert: NodesiftEventsLate
        expr: nodesift_unreported_pods{job="nodesift"} > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 1,000 pods that were bound in batches still lack their Scheduled event. At 5,000, batches stop.
      - alert: NodesiftGroupKeepsRoom
        expr: nodesift_groups_keeping_room{job="nodesift"} > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: For an hour, free capacity has been kept idle for a pod group that waits. nodesift explain -A names the group.
