# Keep pods off busy nodes, as node-exporter measures them. Set the URL of your Prometheus.
apiVersion: nodesift/v1
kind: Config
profiles:
- plugins:
    multiPoint:
      enabled:
      - {name: LoadAware, weight: 2}
  pluginConfig:
  - name: LoadAware
    args:
      thresholds: {cpu: 65, memory: 95}
      giveUpAfter: 10m
      prometheus:
        url: http://prometheus.monitoring.svc:9090
