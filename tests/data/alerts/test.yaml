# For `promtool test rules`.
rule_files: [../../../charts/nodesift/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nodesift_ready{job="nodesift", pod="leader"}', values: 1x5 0x10}
      - {series: 'nodesift_serving{job="nodesift", pod="leader"}', values: 1x15}
      - {series: 'nodesift_ready{job="nodesift", pod="standby"}', values: 1x15}
      - {series: 'nodesift_serving{job="nodesift", pod="standby"}', values: 0x15}
      - {series: 'nodesift_requests_total{job="nodesift", verb="bind", outcome="ok"}', values: 0+10x15}
      - {series: 'nodesift_requests_total{job="nodesift", verb="bind", outcome="error"}', values: 0+10x15}
    alert_rule_test:
      - {alertname: NodesiftDown, eval_time: 5m, exp_alerts: []}
      - alertname: NodesiftDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of nodesift is ready and serving, so its scheduler places no pod, or with failurePolicy Ignore places pods without the policies.
      - {alertname: NodesiftBindsFailing, eval_time: 5m, exp_alerts: []}
      - alertname: NodesiftBindsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than a quarter of binds fail.
  - interval: 1m
    input_series:
      - {series: 'nodesift_load_unmatched{job="nodesift", source="prometheus"}', values: 0x2 1x10}
    alert_rule_test:
      - {alertname: NodesiftLoadMatchesNoNode, eval_time: 5m, exp_alerts: []}
      - alertname: NodesiftLoadMatchesNoNode
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodesift, source: prometheus}
            exp_annotations:
              summary: The source of load figures answers, but for no node, so LoadAware lets every node pass. Check its queries and nodeLabel.
  - interval: 1m
    input_series:
      - {series: 'nodesift_batched_pods_total{job="nodesift"}', values: 0+100x40}
      - {series: 'nodesift_batch_failures_total{job="nodesift"}', values: 0+20x20 500+100x20}
    alert_rule_test:
      - {alertname: NodesiftBatchBindsFailing, eval_time: 20m, exp_alerts: []}
      - alertname: NodesiftBatchBindsFailing
        eval_time: 38m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than a quarter of the binds in batches fail, so those pods are placed one by one. The log says why.
  - interval: 1m
    input_series:
      - {series: 'nodesift_rebalance_stops_total{job="nodesift", reason="pods_wait"}', values: 0+1x20}
      - {series: 'nodesift_rebalance_stops_total{job="nodesift", reason="not_ready"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: NodesiftRebalanceStopped, eval_time: 10m, exp_alerts: []}
      - alertname: NodesiftRebalanceStopped
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: nodesift, reason: not_ready}
            exp_annotations:
              summary: Rebalancing has stopped for a while, since a move failed or no plan could be made. Events with the reason RebalanceStopped, or the log, say why.
